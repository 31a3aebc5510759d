"""Sites on Ray. A process of its own, the host, holds Ray, so that it never enters the user's.

This module is light, since the host starts while the caller has yet to import torch.
"""

import os
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from ipaddress import ip_address
from multiprocessing.connection import Client, Connection
from pathlib import Path
from subprocess import Popen
from typing import TYPE_CHECKING, Any

from fl_al.config import Config
from fl_al.engines.keeper import kept
from fl_al.engines.quiet import quiet_environment
from fl_al.errors import BadInput, RunFailed

if TYPE_CHECKING:
    from flwr.app import UserConfig
    from flwr.serverapp import Grid

    from fl_al.job import Job

LEAN = {
    "RAY_enable_worker_prestart": "0",  # one for each core, where there may be fewer sites
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}


@contextmanager
def start(configs: list[Config], address: str) -> Iterator[Host]:
    """On this machine, or on the cluster at `address`. Nothing of it outlives the caller."""
    sites = max(config.clients for config in configs)
    device = "cpu" if all(config.device == "cpu" for config in configs) else "gpu"
    # Ray keeps sockets in here, and their paths may not be long.
    with tempfile.TemporaryDirectory(prefix="fl-al-", dir="/tmp") as name:
        scratch = Path(name)
        environment = quiet_environment(scratch) | LEAN | _reaching(address)
        environment |= {"RAY_TMPDIR": name, "HF_HUB_OFFLINE": "1"}  # the caller does any download
        command = [sys.executable, "-P", "-m", "fl_al.engines.host", f"{name}/line", f"{sites}"]
        with kept([*command, device], environment, scratch / "output", name) as keeper:
            yield Host(address, scratch, keeper)


def _reaching(address: str) -> dict[str, str]:
    """What a quiet environment needs besides, to reach the cluster at HOST:PORT, if any."""
    if not address:
        return {"RAY_ADDRESS": "local"}
    host, _, port = address.rpartition(":")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), timeout=5) as head:
            is_local = ip_address(head.getpeername()[0]).is_loopback
    except (OSError, OverflowError) as error:
        raise BadInput(f"engine: no Ray cluster answers at {address}: {error}") from None
    token = os.environ.get("RAY_AUTH_TOKEN_PATH", Path.home() / ".ray" / "auth_token")
    return {
        "RAY_ADDRESS": address,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0" if is_local else "1",
        **({"RAY_AUTH_TOKEN_PATH": str(token)} if Path(token).exists() else {}),
    }


@dataclass
class Host:
    address: str
    scratch: Path
    keeper: Popen[bytes]
    name = "ray"

    def grid(self, folder: Path, job: Job, run_config: UserConfig) -> Grid:
        from fl_al.engines.remote import RemoteGrid, check_cluster

        if self.address:
            check_cluster(self, folder, job)
        return RemoteGrid(self, job.config.clients, run_config)

    def send(self, request: object) -> None:
        with self._alive():
            self._line.send(request)

    def receive(self, seconds: float) -> Any:
        """The host's next answer, or None if none comes in time."""
        with self._alive():
            return self._line.recv() if self._line.poll(seconds) else None

    @cached_property
    def _line(self) -> Connection:
        while self.keeper.poll() is None:
            with suppress(FileNotFoundError, ConnectionRefusedError):
                return Client(str(self.scratch / "line"))
            time.sleep(0.02)
        raise EOFError

    @contextmanager
    def _alive(self) -> Iterator[None]:
        try:
            yield
        except EOFError, OSError:
            self.keeper.wait()
            said = (self.scratch / "output").read_text(errors="replace").strip().splitlines()
            raise RunFailed("\n".join(["Ray stopped before the run's end.", *said[-15:]])) from None
