import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import torch
from engines.observing import (
    CAN_TRACE,
    PATIENCE,
    addresses,
    loud,
    named,
    traced,
    until,
    user_environment,
    working_in,
)
from harness import document, queries, table
from safetensors.torch import load_file

import fl_al
from fl_al.engines.keeper import free_port, kept

CHECKOUT = Path(__file__).parents[2]
FL_AL = str(Path(sysconfig.get_path("scripts"), "fl-al"))

PLUG_IN = """
import os
from fl_al import scorer

@scorer
def least_sure(pool):
    return 1 - pool.probabilities.max(dim=1).values

@scorer
def fails_at_a_site(pool):
    if "RAY_TMPDIR" in os.environ:
        raise KeyError("no such lens")
    return pool.features[:, 0]
"""


class Launch:
    """`fl-al run`, from a user's folder whose modules have the names of ours and of Python's."""

    def __init__(self, tmp_path):
        self.work, self.trace = tmp_path / "my study", tmp_path / "trace"
        self.out, self.screen = self.work / "first run", tmp_path / "screen"
        (self.work / "strategies").mkdir(parents=True)
        for name in "clients.py", "selectors.py", "strategies/__init__.py":
            (self.work / name).write_text("raise SystemExit('the wrong module')")
        (self.work / "my.py").write_text(PLUG_IN)
        self.environment, self.process = user_environment(tmp_path / "home"), None

    def start(self, keys, trace=False):
        settings = [f"--set={key}={value}" for key, value in keys.items()]
        command = [FL_AL, "run", "--out", str(self.out), *settings]
        with self.screen.open("w") as screen:
            self.process = subprocess.Popen(
                traced(command, self.trace) if trace else command,
                cwd=self.work,
                env=self.environment,
                stdout=screen,
                stderr=screen,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        keeper = self.wait_for(lambda: named(self.work, "fl_al.engines.keeper"))[0]
        self.scratch = Path(keeper.cmdline()[4])
        assert self.scratch.is_dir()

    def wait_for(self, condition):
        result = until(lambda: condition() or self.process.poll() is not None)
        assert self.process.poll() is None, self.screen.read_text()
        return result

    def reach(self, words):
        self.wait_for(lambda: words in self.screen.read_text())

    def finish(self):
        """The exit status and the run's status, once it is sure that nothing is left behind."""
        code = self.process.wait(PATIENCE)
        if code == -signal.SIGKILL:
            until(lambda: not working_in(self.work))
        assert working_in(self.work) == []
        assert not self.scratch.exists()
        return code, document(self.out / "summary.json")["status"]


@pytest.fixture
def launch(tmp_path):
    launch = Launch(tmp_path)
    yield launch
    if launch.process:
        launch.process.kill()
        launch.process.wait()


def test_ray_gives_the_inline_result_quietly_and_leaves_nothing(launch, small, tmp_path):
    keys = small | {"privacy": "off", "device": "cpu"}
    launch.start(keys, trace=True)
    assert launch.finish() == (0, "done"), launch.screen.read_text()
    assert "round 3/3" in launch.screen.read_text()
    assert list((tmp_path / "home").glob(".flwr")) == []
    if CAN_TRACE:
        assert addresses(launch.trace)
        assert loud(launch.trace) == set()

    fl_al.run(out=tmp_path / "inline", engine="inline", **keys)
    assert len(queries(launch.out)["2"]) == 30
    assert queries(launch.out) == queries(tmp_path / "inline")
    models = [load_file(run / "model.safetensors") for run in (launch.out, tmp_path / "inline")]
    torch.testing.assert_close(*models, rtol=0, atol=0)


def test_plain_flwr_run_takes_a_plug_in_and_says_how_to_get_five(digits, tmp_path, monkeypatch):
    app, out, screen = tmp_path / "my checkout", tmp_path / "run", tmp_path / "screen"
    for name in "fl_al", "clients", "strategies":
        shutil.copytree(CHECKOUT / name, app / name)
    shutil.copy(CHECKOUT / "pyproject.toml", app)
    (app / "my.py").write_text(PLUG_IN)
    keys = f"selector='my.py:least_sure' rounds=2 dataset='{digits}' out='{out}'"
    command = [sys.executable, "-m", "fl_al.engines.quiet", "flwr", "run", ".", "--stream"]
    command = traced([*command, "--run-config", keys], tmp_path / "trace")
    own_superlink = {"FLWR_LOCAL_SUPERLINK_HTTP_API_PORT": str(free_port())}

    monkeypatch.chdir(app)
    with kept(command, user_environment(tmp_path / "home") | own_superlink, screen) as keeper:
        keeper.wait(PATIENCE)

    said = screen.read_text()
    assert f"the run folder is {out}" in said, said
    assert 'For 5 sites, add --federation-config "num-supernodes=5' in said
    for row in table(out / "rounds.csv"):
        accuracy, epsilon = float(row["accuracy"]), float(row["epsilon"])
        assert f"accuracy {accuracy:.2%}, ε {epsilon:.4f}" in said
    assert document(out / "summary.json")["selector"].endswith("my.py:least_sure")
    assert [len(picks) for picks in queries(out).values()] == [20, 20]
    if CAN_TRACE:
        assert addresses(tmp_path / "trace")
        assert loud(tmp_path / "trace") == set()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("send", "number", "moment"),
    [
        (os.killpg, signal.SIGINT, "round 1/"),
        (os.kill, signal.SIGINT, "survey 1/"),
        (os.kill, signal.SIGTERM, ""),
    ],
    ids=["ctrl-c", "sigint", "sigterm-at-the-start"],
)
def test_a_signal_interrupts_the_run_and_it_resumes(launch, small, send, number, moment):
    launch.start(small | {"rounds": 30})
    launch.wait_for((launch.out / "summary.json").exists)
    launch.reach(moment)
    send(launch.process.pid, number)
    assert launch.finish() == (130, "interrupted")
    assert "Traceback" not in launch.screen.read_text()
    fl_al.resume(launch.out, engine="inline")
    assert len(table(launch.out / "rounds.csv")) == 30


@pytest.mark.slow
def test_nothing_outlives_a_killed_launcher(launch, small):
    launch.start(small | {"rounds": 300})
    launch.reach("survey 1/")
    os.killpg(launch.process.pid, signal.SIGKILL)
    assert launch.finish()[0] == -signal.SIGKILL


@pytest.mark.slow
def test_the_run_goes_on_with_every_site_when_a_worker_is_killed(launch, small):
    launch.start(small | {"rounds": 10})
    launch.reach("survey 2/")
    workers = named(launch.work, "ray::Worker")
    if len(workers) < 2:
        pytest.skip("this machine has room for one worker")
    workers[0].kill()
    assert launch.finish() == (0, "done"), launch.screen.read_text()
    assert [row["sites"] for row in table(launch.out / "rounds.csv")] == ["3"] * 10


@pytest.mark.slow
def test_a_site_that_raises_fails_the_run_with_the_cause(launch, small):
    launch.start(small | {"selector": "my.py:fails_at_a_site"})
    assert launch.finish() == (1, "failed")
    assert "no such lens" in launch.screen.read_text()


@pytest.mark.slow
def test_a_host_that_dies_fails_the_run(launch, small):
    launch.start(small | {"rounds": 300})
    launch.reach("survey 1/")
    [host] = named(launch.work, "fl_al.engines.keeper")[0].children()[:1]
    host.kill()
    assert launch.finish() == (1, "failed")
    assert "Ray stopped before the run's end" in launch.screen.read_text()


@pytest.mark.slow
def test_a_run_whose_log_cannot_be_written_still_ends(launch, small):
    launch.start(small)
    launch.wait_for((launch.out / "summary.json").exists)
    (launch.out / "log.txt").unlink(missing_ok=True)
    (launch.out / "log.txt").symlink_to(launch.work / "no such folder/log.txt")
    assert launch.finish() == (0, "done"), launch.screen.read_text()
