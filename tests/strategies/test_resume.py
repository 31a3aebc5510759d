import errno
import itertools
import multiprocessing
import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import document, play, prepare, queries, table

import fl_al
from fl_al.folder import locked
from fl_al.messages import Contribute, Unmask
from fl_al.survey.stages import STAGES


class Stop(BaseException):
    pass


def outcome(folder):
    rounds = [row | {"seconds": ""} for row in table(folder / "rounds.csv")]
    ledgers = [document(path) for path in sorted(folder.glob("sites/*/ledger.json"))]
    return rounds, ledgers, queries(folder), (folder / "model.safetensors").read_bytes()


@pytest.fixture(scope="module")
def midway(digits, tmp_path_factory):
    """A run stopped before the survey's last stage, and what it gives if nothing goes wrong."""
    folder = tmp_path_factory.mktemp("resume") / "midway"
    keys = {"dataset": str(digits), "clients": 2, "rounds": 1, "insecure-noise-seed": 1}

    def meddle(site, request, message, deliver):
        if isinstance(request, Contribute) and request.id.step == len(STAGES) - 1:
            raise Stop
        return deliver()

    job = prepare(folder, keys | {"initial-labels": 3, "device": "cpu"})  # a fork cannot use CUDA
    with pytest.raises(Stop):
        play(folder, job, meddle)
    whole = shutil.copytree(folder, folder.with_name("whole"))
    play(whole, job)
    return folder, job, outcome(whole)


def strike_at(moment, strike, monkeypatch):
    """Every change of saved state is a rename, so these are all the moments that differ."""
    renames, rename = itertools.count(), Path.replace

    def replace(draft, target):
        if target.suffix == ".msgpack" or target.name == "summary.json":
            strike(next(renames) - moment)
        return rename(draft, target)

    monkeypatch.setattr(Path, "replace", replace)


def test_a_run_killed_at_any_step_ends_as_if_it_never_was(midway, tmp_path):
    source, job, expected = midway

    def until_killed(folder, moment):
        def kill(since):
            if since == 0:
                os.kill(os.getpid(), signal.SIGKILL)

        strike_at(moment, kill, pytest.MonkeyPatch())
        play(folder, job, noting_sums(folder))

    for moment in itertools.count():
        folder = shutil.copytree(source, tmp_path / str(moment))
        child = multiprocessing.get_context("fork").Process(
            target=until_killed, args=(folder, moment)
        )
        child.start()
        child.join()
        if child.exitcode == 0:
            break
        assert child.exitcode == -signal.SIGKILL
        play(folder, job, noting_sums(folder))
        assert outcome(folder) == expected
        sums = set((folder / "sums").read_text().splitlines())
        assert len(sums) == len({line.split()[0] for line in sums}) == 2
    assert moment > 20


def noting_sums(folder):
    def meddle(site, request, message, deliver):
        if isinstance(request, Unmask):
            with (folder / "sums").open("a") as file:
                print(request.id.step, request.id.nonce.hex(), request.survivors, file=file)
        return deliver()

    return meddle


@pytest.mark.parametrize("moment", range(0, 24, 3))
@pytest.mark.parametrize("fault", ["full disk", "Ctrl-C"])
def test_a_run_resumes_after_a_full_disk_or_ctrl_c(fault, moment, midway, tmp_path, monkeypatch):
    source, _, expected = midway
    folder = shutil.copytree(source, tmp_path / "run")

    def strike(since):
        if fault == "full disk" and since >= 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        if since == 0:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        strike_at(moment, strike, patch)
        with pytest.raises((fl_al.RunFailed, KeyboardInterrupt)) as caught:
            fl_al.resume(folder, engine="inline")
    if fault == "Ctrl-C":
        assert document(folder / "summary.json")["status"] == "interrupted"
    else:
        assert "No space left" in str(caught.value)
    assert fl_al.resume(folder, engine="inline").summary["status"] == "done"
    assert outcome(folder) == expected


@pytest.mark.parametrize("role", ["launcher", "server"])
def test_two_processes_cannot_drive_one_folder(role, midway):
    folder = midway[0]
    with locked(folder, role), pytest.raises(fl_al.BadInput, match="in use"):
        fl_al.resume(folder, engine="inline")
    assert document(folder / "summary.json")["status"] == "running"


def test_resuming_a_finished_run_changes_nothing(small, tmp_path):
    fl_al.run(out=tmp_path, engine="inline", **small)
    before = outcome(tmp_path)
    fl_al.resume(tmp_path, engine="inline")
    assert outcome(tmp_path) == before


def test_a_site_will_not_go_on_with_other_images(digits, small, tmp_path):
    import numpy as np

    def meddle(site, request, message, deliver):
        if isinstance(request, Unmask):
            raise Stop
        return deliver()

    data, folder = Path(shutil.copy(digits, tmp_path)), tmp_path / "run"
    with pytest.raises(Stop):
        play(folder, prepare(folder, small | {"dataset": str(data)}), meddle)
    arrays = dict(np.load(data))
    np.savez(data, **arrays | {"x_train": arrays["x_train"][::-1]})
    with pytest.raises(fl_al.RunFailed, match="images have changed"):
        fl_al.resume(folder, engine="inline")


def test_a_round_that_was_saved_before_its_test_is_tested_on_resuming(small, tmp_path, monkeypatch):
    from fl_al_strategies.learner import Learner

    def stop(_):
        raise KeyboardInterrupt

    keys = small | {"engine": "inline", "insecure_noise_seed": 1}
    whole = fl_al.run(out=tmp_path / "whole", **keys)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "assess", stop)
        fl_al.run(out=tmp_path / "cut", **keys)
    assert not (tmp_path / "cut/model.safetensors").exists()
    assert outcome(fl_al.resume(tmp_path / "cut", engine="inline").folder) == outcome(whole.folder)
