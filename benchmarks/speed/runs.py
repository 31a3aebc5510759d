"""Whole processes: `fl-al`, and the plain app in peer/ under `flwr run`."""

import itertools
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from fl_al.config import Config, read
from fl_al.engines.keeper import kept
from fl_al.models.descent import shared_step
from fl_al.preparation import plan_job
from fl_al.privacy.plan import plan

from ..command import fl_al, flower_environment, flwr_run
from ..digits import jittered
from .timing import Case

PEER = Path(__file__).with_name("peer")
PAPER = Path(__file__).parents[2] / "configs" / "paper-mnist.toml"
SELECTORS, SEEDS = ("mmmi", "entropy", "random"), 5


def call(command: list[str], environment: Mapping[str, str] | None = None) -> str:
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)}\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout


def ours(scratch: Path, words: list[str], keys: Mapping[str, object]) -> None:
    command, out = fl_al(scratch, words, keys)
    call(command)
    for summary in out.glob("summary.json"):
        print(f"  fl-al: accuracy {json.loads(summary.read_text())['accuracy']:.3f}", flush=True)


def resolved(path: Path | None, keys: Mapping[str, object]) -> Config:
    """It also fills the cache of images and features, which both sides then read."""
    return plan_job({".": read(path, keys)}).config


def task_of(config: Config) -> dict[str, object]:
    releases, rounds = plan(config), range(1, config.rounds + 1)
    return {
        "config": config.model_dump(),
        "noise": [r.noise_multiplier / math.sqrt(r.honest_clients) for r in releases],
        "history": [(r.noise_multiplier, r.sample_rate, r.steps) for r in releases],
        "rate": releases[-1].sample_rate,
        "steps": releases[-1].steps,
        "moves": [
            config.clients * shared_step(config, t, config.labels) if config.shares_noise else 1
            for t in rounds
        ],
    }


@contextmanager
def workbench() -> Iterator[tuple[Path, Callable[[Config], None]]]:
    """A scratch folder, and the peer. Its SuperLink is already up, as after a user's first run."""
    with tempfile.TemporaryDirectory(prefix="bench-", dir="/tmp") as name:
        scratch, log = Path(name), Path(name) / "log"
        environment = flower_environment(scratch)

        def peer(config: Config) -> None:
            task, result = scratch / "task.json", scratch / "result.json"
            result.unlink(missing_ok=True)
            task.write_text(json.dumps(task_of(config) | {"result": str(result)}))
            said = call(flwr_run(PEER, "--run-config", f"task='{task}'"), environment)
            accuracies = json.loads(result.read_text())["accuracies"] if result.exists() else []
            if len(accuracies) != config.rounds:
                sys.exit(f"the peer did not finish its rounds:\n{said[-4000:]}")
            print(f"  peer: accuracy {accuracies[-1]:.3f}", flush=True)

        waiting = ["sh", "-c", "flwr ls && echo link is up && sleep 86400"]
        with kept(waiting, environment, log) as keeper:
            while "link is up" not in log.read_text():
                if keeper.poll() is not None:
                    sys.exit(f"the peer's SuperLink did not start:\n{log.read_text()}")
                time.sleep(0.1)
            yield scratch, peer


def single() -> Iterator[Case]:
    with workbench() as (scratch, peer):
        yield Case("linear", partial(ours, scratch, ["run"], {}), partial(peer, resolved(None, {})))
        keys = {"dataset": str(jittered(scratch, 60_000)), "oracle": "labels"}
        words = ["run", str(PAPER)]
        yield Case("cnn", partial(ours, scratch, words, keys), partial(peer, resolved(PAPER, keys)))


def comparison() -> Iterator[Case]:
    """In each turn we run every arm, and the peer runs one, with the next selector."""
    words = ["compare", f"--selectors={','.join(SELECTORS)}", f"--seeds={SEEDS}", "--no-ceiling"]
    sample = itertools.cycle([resolved(None, {"selector": name}) for name in SELECTORS])
    arms = len(SELECTORS) * SEEDS
    with workbench() as (scratch, peer):
        yield Case(
            f"{len(SELECTORS)}x{SEEDS}",
            partial(ours, scratch, words, {}),
            lambda: peer(next(sample)),
            f"the peer's is {arms} times its median arm",
            peer_scale=arms,
        )
