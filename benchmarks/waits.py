"""What a user waits for, through each interface, on 4,000 and on 60,000 images."""

import os
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .command import fl_al, flower_environment, flwr_run
from .digits import jittered
from .meter import measure

ROOT, FL_AL = Path(__file__).parents[1], f"{sysconfig.get_path('scripts')}/fl-al"
SEARCH = {"mode": "synthetic", "selector": "var", "search": "lso"}
type Wait = tuple[str, list[str], str]
"""A name, a command, and words that it prints if it works."""


def of_any_size() -> Iterator[Wait]:
    yield "fl-al --help", [FL_AL, "--help"], "Usage"
    yield "a bad key", [FL_AL, "run", "--set=rounds=0"], "rounds"
    yield "fl-al run --dry-run", [FL_AL, "run", "--dry-run"], "update"
    paper = str(ROOT / "configs/paper-mnist.toml")
    yield "the same, with sampled steps", [FL_AL, "run", paper, "--dry-run"], "update"
    yield "fl-al audit", [FL_AL, "audit"], "the whole run"
    yield "an empty app, flwr run", flwr_run(ROOT / "benchmarks/empty"), "done:"


def on(data: str, scratch: Path) -> Iterator[Wait]:
    """The first fills the cache."""
    keys, inline = {"dataset": data}, ["run", "--engine=inline"]
    yield "fl-al run, inline, first time", fl_al(scratch, inline, keys)[0], "accuracy"
    yield "fl-al run, inline", fl_al(scratch, inline, keys)[0], "accuracy"
    command, out = fl_al(scratch, ["run"], keys)
    yield "fl-al run", command, "accuracy"
    script = f"import fl_al; print(fl_al.run(dataset={data!r}, out='{out}-python'))"
    yield "fl_al.run", [sys.executable, "-c", script], "accuracy"
    config = f"dataset={data!r} out='{out}-flwr'"
    yield "flwr run", flwr_run(ROOT, "--run-config", config), "done:"
    yield "fl-al report", [FL_AL, "report", str(out)], "report.html"
    yield "fl-al predict", [FL_AL, "predict", str(out), data], "confidence"
    yield "synthetic mode, with lso", fl_al(scratch, ["run"], keys | SEARCH)[0], "accuracy"


def main() -> None:
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        scratch = Path(name)
        os.environ["FL_AL_CACHE"] = str(scratch / "cache")
        large = str(jittered(scratch, 60_000))
        groups = {"": of_any_size(), "4,000": on("mnist-5k", scratch), "60,000": on(large, scratch)}
        for size, waits in groups.items():
            for what, command, sign in waits:
                environment = flower_environment(scratch) if "flwr" in command else os.environ
                seconds, peak = measure(command, environment, sign)
                print(f"{what:32}{size:>7}{seconds:7.1f} s{peak / 1e9:6.1f} GB", flush=True)


if __name__ == "__main__":
    main()
