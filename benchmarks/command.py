"""`fl-al` and `flwr run`, as a user starts them."""

import sysconfig
import tempfile
from collections.abc import Mapping
from pathlib import Path

import joblib
import tomli_w
import torch

from fl_al.engines.keeper import free_port
from fl_al.engines.quiet import quiet_environment
from fl_al.engines.ray import LEAN
from fl_al.engines.shares import federation_config


def fl_al(scratch: Path, words: list[str], keys: Mapping[str, object]) -> tuple[list[str], Path]:
    """The command line, and the new folder that it writes to."""
    out = Path(tempfile.mkdtemp(dir=scratch))
    settings = [f"--set={key}={value}" for key, value in keys.items()]
    return [f"{sysconfig.get_path('scripts')}/fl-al", *words, *settings, f"--out={out}"], out


def flwr_run(app: Path, *options: str, sites: int = 5) -> list[str]:
    flag = federation_config(sites, joblib.cpu_count(), torch.cuda.device_count())
    return ["flwr", "run", str(app), "--stream", "--federation-config", flag, *options]


def flower_environment(scratch: Path) -> dict[str, str]:
    """A SuperLink of its own, in memory, and the settings under which `flwr run` is fastest."""
    superlink = {"default": "own", "own": {"address": ":local-in-memory:"}}
    (scratch / "config.toml").write_text(tomli_w.dumps({"superlink": superlink}))
    return {
        **quiet_environment(scratch),
        **LEAN,
        "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.25",
        "FLWR_HOME": str(scratch),
        "FLWR_LOCAL_SUPERLINK_HTTP_API_PORT": str(free_port()),
        "RAY_ADDRESS": "local",
        "RAY_TMPDIR": str(scratch),
    }
