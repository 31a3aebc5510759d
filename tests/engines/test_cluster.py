"""Two Ray nodes on this machine."""

import shutil
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from engines.observing import until
from harness import queries, table

import fl_al
from fl_al.engines.keeper import free_port, kept
from fl_al.engines.quiet import quiet_environment

HOST = "127.0.0.2"  # loopback, but not the address that Ray swaps for the network's
WITNESS = """
import os, pathlib
from fl_al import scorer

@scorer
def entropy(pool):
    if node := os.environ.get("NODE"):
        pathlib.Path(__file__).with_name(f"seen-{pool._records.digests[0]}-{node}").touch()
    return -(pool.probabilities * pool.probabilities.log()).sum(dim=1)
"""


class Cluster(ExitStack):
    def __enter__(self):
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        port = free_port()
        self.address = f"{HOST}:{port}"
        self.add("head", "--head", f"--port={port}", "--include-dashboard=false")
        return self

    def add(self, name, *options, prefix=()):
        command = [*prefix, "ray", "start", "--block", "--num-cpus=1", "--disable-usage-stats"]
        command += ["--object-store-memory=200000000", *(options or [f"--address={self.address}"])]
        command += [f"--node-ip-address={HOST}"]
        environment = quiet_environment(self.home) | {"NODE": name, "RAY_TMPDIR": str(self.home)}
        environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "1"
        keeper = self.enter_context(kept(command, environment, log := self.home / name))
        until(lambda: "Ray runtime started" in log.read_text() or keeper.poll() is not None)
        assert keeper.poll() is None, log.read_text()
        return keeper


@pytest.mark.slow
def test_sites_move_between_nodes_and_outlive_one(small, tmp_path):
    (tmp_path / "my.py").write_text(WITNESS)
    keys = small | {"rounds": 40, "queries_per_round": 2, "privacy": "off", "device": "cpu"}
    keys["selector"] = f"{tmp_path}/my.py:entropy"

    def has_moved():
        seen = [path.name.split("-")[1] for path in tmp_path.glob("seen-*")]
        return len(seen) > len(set(seen))

    with Cluster() as cluster, ThreadPoolExecutor() as background:
        second, engine = cluster.add("second"), f"ray@{cluster.address}"
        running = background.submit(fl_al.run, out=tmp_path / "ray", engine=engine, **keys)
        until(lambda: has_moved() or running.done())
        assert not running.done(), running.result()
        second.terminate()  # the keeper sends SIGKILL to all that the node started
        run = running.result()

    assert [row["sites"] for row in table(run.folder / "rounds.csv")] == ["3"] * 40
    inline = fl_al.run(out=tmp_path / "inline", engine="inline", **keys)
    assert queries(run.folder) == queries(inline.folder)


@pytest.mark.slow
def test_a_run_folder_that_a_node_cannot_see_is_refused(small, tmp_path):
    (tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs none "$0" && exec "$@"'
    own_disk = ["unshare", "--mount", "sh", "-c", script, str(tmp_path / "disk")]
    if not shutil.which("unshare") or subprocess.run([*own_disk, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    with Cluster() as cluster:
        cluster.add("second", prefix=own_disk)
        with pytest.raises(fl_al.BadInput, match="node .* cannot see the run folder"):
            fl_al.run(out=tmp_path / "disk/run", engine=f"ray@{cluster.address}", **small)
    assert not (tmp_path / "disk/run/sites").exists()


def test_an_address_with_no_cluster_is_refused(command, small):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        engine = f"ray@127.0.0.1:{silent.getsockname()[1]}"
        status, _, said = command("run", f"--engine={engine}", f"--set=dataset={small['dataset']}")
    assert status == 2
    assert "no Ray cluster answers" in said
