"""Driving a saved job on an engine, to a true status."""

import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from flwr.app import UserConfig

from fl_al.engines import Engine
from fl_al.engines.inline import serve
from fl_al.errors import BadInput, RunFailed, Waiting
from fl_al.files import ERROR_FILE
from fl_al.folder import Status, is_done, locked, set_status
from fl_al.job import Job
from fl_al.labelling.desk import desks
from fl_al.preparation import describe_arms
from fl_al.references import check_reachable, describe
from fl_al.simulation import cut
from fl_al.watching import LogTail, showing_progress


def drive(folder: Path, job: Job, engine: Engine) -> None:
    """Returns once the job is done. Else raises, and leaves it ready to resume."""
    with locked(folder, "launcher"), _interruptible(folder, job):
        with locked(folder, "server"):
            describe_arms(folder, job)
        if is_done(folder, job):
            return
        if not job.simulated:
            raise BadInput(f"{folder} is a deployment's: go on with `flwr run`, and the key resume")
        _waiting_at(folder, job)  # a slip in a person's answers is refused before the start
        for arm in job.arms:
            check_reachable(arm.config.model_dump().values(), engine.name)
        cut.cache_clear()  # the files may have changed since this process last read them
        run_config: UserConfig = {"resume": str(folder), "quiet": True}
        grid = engine.grid(folder, job, run_config)
        tail, began = LogTail(folder), time.time()
        try:
            with showing_progress(folder):
                serve(grid, run_config)
            if (cause := tail.failure()) is not None:
                raise RunFailed(cause)
        except Exception as error:
            _mark(folder, job, "failed")
            told = str(error) if isinstance(error, RunFailed | BadInput) else describe(error)
            causes = "\n".join([told, *_site_errors(folder, began)])
            raise RunFailed(causes) from error
        if not is_done(folder, job):
            raise Waiting(
                "\n".join(["waiting for labels:", *_waiting_at(folder, job)])
                + f"\nFill in the label column, or use `fl-al label {shlex.quote(str(folder))}`."
                + " Then use `fl-al resume` on that folder."
            )


@contextmanager
def _interruptible(folder: Path, job: Job) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        _mark(folder, job, "interrupted")
        raise


def _waiting_at(folder: Path, job: Job) -> list[str]:
    found = desks(folder) if job.config.oracle == "human" else []
    return [f"  {count} in {desk.sheet.path}" for desk in found if (count := desk.waiting())]


def _mark(folder: Path, job: Job, status: Status) -> None:
    with suppress(OSError):
        if not is_done(folder, job):
            set_status(folder, job, status)


def _site_errors(folder: Path, since: float) -> list[str]:
    """Whoever runs a simulation holds all of its data, so may see why the sites failed."""
    causes: dict[str, Path] = {}
    for path in sorted(folder.glob(f"sites/*/{ERROR_FILE}")):
        if path.stat().st_mtime >= since:
            causes.setdefault(path.read_text(encoding="utf-8").partition("\n\n")[0], path)
    return [f"site {path.parent.name}: {cause} (see {path})" for cause, path in causes.items()]
