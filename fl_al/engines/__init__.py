"""Ways to run the two apps. The ServerApp runs in the caller's process, and an engine its sites."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from flwr.app import UserConfig
    from flwr.serverapp import Grid

    from fl_al.config import Config
    from fl_al.job import Job


class Engine(Protocol):
    name: str

    def grid(self, folder: Path, job: Job, run_config: UserConfig) -> Grid: ...


def start(engine: str, configs: Iterable[Config]) -> AbstractContextManager[Engine]:
    """`engine` is inline, ray or ray@HOST:PORT. It starts while the caller prepares its jobs."""
    name, _, address = engine.partition("@")
    return import_module(f"{__name__}.{name}").start(list(configs), address)
