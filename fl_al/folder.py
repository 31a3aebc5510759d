"""The public files of a run folder that describe it, and its lock."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import msgspec
import tomli_w
from filelock import FileLock, Timeout

from fl_al.config import Config
from fl_al.errors import BadInput
from fl_al.files import write_atomically
from fl_al.job import FORMAT, Job
from fl_al.privacy.accountant import epsilon
from fl_al.privacy.plan import plan

Status = Literal["running", "done", "failed", "waiting", "interrupted"]


@contextmanager
def locked(folder: Path, role: str) -> Iterator[None]:
    lock = FileLock(folder / f".{role}.lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise BadInput(f"{folder} is in use: another process is driving this run") from None
    try:
        yield
    finally:
        lock.release()


def planned_epsilon(config: Config) -> float | None:
    return epsilon(plan(config), config.delta) if config.has_guarantee else None


def describe_plan(folder: Path, config: Config) -> None:
    """Written before the first release. A run never spends more, so it holds wherever it stops."""
    folder.mkdir(parents=True, exist_ok=True)
    spent = planned_epsilon(config)
    ledger = {"epsilon": spent, "releases": msgspec.to_builtins(plan(config))}
    privacy = {
        "epsilon": spent,
        "delta": config.delta,
        "unit": config.protects if config.has_guarantee else None,
        "sites": {str(site): ledger for site in range(config.clients)},
    }
    summary = {
        "format": FORMAT,
        "status": "running",
        "selector": config.selector,
        "clients": config.clients,
        "rounds": config.rounds,
        "labels": config.labels,
        "accuracy": None,
        "balanced_accuracy": None,
        "epsilon": spent,
        "delta": config.delta,
        "unit": privacy["unit"],
        "seconds": 0.0,
    }
    write_atomically(folder / "config.toml", tomli_w.dumps(config.model_dump()), durable=False)
    _write_json(folder / "privacy.json", privacy)
    _write_json(folder / "summary.json", summary)


def read_summary(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "summary.json").read_bytes())


def update_summary(folder: Path, **fields: object) -> None:
    _write_json(folder / "summary.json", read_summary(folder) | fields)


def set_status(folder: Path, job: Job, status: Status) -> None:
    for arm in job.arms:
        update_summary(folder / arm.folder, status=status)


def is_done(folder: Path, job: Job) -> bool:
    return all(read_summary(folder / arm.folder)["status"] == "done" for arm in job.arms)


def _write_json(path: Path, value: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n", durable=False)
