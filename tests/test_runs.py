"""Whole runs, inline."""

import stat
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import document, queries, table

import fl_al
from fl_al.data.load import load
from fl_al.privacy.accountant import Release, epsilon


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    return fl_al.run(out=tmp_path_factory.mktemp("default"), engine="inline")


def test_the_default_experiment_learns_within_its_budget(default):
    summary = default.summary
    assert summary["accuracy"] > 0.945 and summary["balanced_accuracy"] > 0.945
    assert 7.92 <= summary["epsilon"] <= 8
    assert [summary[key] for key in ("status", "clients", "rounds", "labels")] == [
        "done",
        5,
        20,
        1000,
    ]


def test_epsilon_grows_with_every_round_and_equals_each_sites_own_ledger(default):
    privacy = document(default.folder / "privacy.json")
    assert (default.rounds.epsilon.diff()[1:] > 0).all()
    assert default.rounds.epsilon.iloc[-1] == default.epsilon == privacy["epsilon"]
    for site, entry in privacy["sites"].items():
        charged = document(default.folder / "sites" / site / "ledger.json")
        assert charged == entry["releases"]
        assert epsilon([Release(**release) for release in charged], 1e-5) == entry["epsilon"]


def test_each_query_is_new_and_has_that_records_true_label(default):
    rows = [row for site in queries(default.folder).values() for row in site]
    labels = load("mnist-5k").train.labels
    assert len({row["id"] for row in rows}) == 1000
    assert all(str(labels[int(row["id"])]) == row["label"] for row in rows)


def test_round_1_picks_a_spread_without_any_labels(default):
    rows = [row for site in queries(default.folder).values() for row in site]
    assert len({row["label"] for row in rows if row["round"] == "1"}) >= 8


def test_only_its_owner_can_enter_a_sites_folder(default):
    assert stat.S_IMODE((default.folder / "sites/0").stat().st_mode) == 0o700


def test_the_saved_model_gives_the_reported_accuracy(default):
    test = load("mnist-5k").test
    probabilities = fl_al.load(default.folder)(torch.tensor(test.images) / 255)
    right = probabilities.argmax(dim=1).numpy() == test.labels
    assert right.mean() == pytest.approx(default.accuracy, abs=0.0011)


def test_class_figures_match_scikit_learn(default):
    from sklearn.metrics import recall_score, roc_auc_score

    test = load("mnist-5k").test
    scores = default.model(torch.tensor(test.images) / 255).detach().numpy()
    three, called = test.labels == 3, scores.argmax(axis=1) == 3
    row = table(default.folder / "classes.csv")[3]
    expected = (
        recall_score(three, called),
        recall_score(~three, ~called),
        roc_auc_score(three, scores[:, 3]),
    )
    found = [float(row[key]) for key in ("sensitivity", "specificity", "auroc")]
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("keys", [{}, {"batch_size": 8, "model": "mlp", "selector": "random"}])
def test_without_privacy_a_seed_gives_the_same_queries_and_model(keys, small, tmp_path):
    def outcome(name, seed):
        fl_al.run(out=tmp_path / name, engine="inline", privacy="off", seed=seed, **small | keys)
        return queries(tmp_path / name), (tmp_path / name / "model.safetensors").read_bytes()

    assert outcome("a", 1) == outcome("b", 1) != outcome("c", 2)


@pytest.mark.parametrize("keys", [{"privacy": "off"}, {"insecure_noise_seed": 0}])
def test_a_run_without_a_guarantee_reports_no_epsilon(keys, small, tmp_path):
    run = fl_al.run(out=tmp_path, engine="inline", **small | keys)
    assert run.epsilon is None and run.rounds.epsilon.isna().all()
    assert document(tmp_path / "privacy.json")["epsilon"] is None
    assert "no ε" in (tmp_path / "log.txt").read_text(encoding="utf-8").splitlines()[0]


@pytest.mark.parametrize(
    "keys",
    [
        {"local_epochs": 2, "batch_size": 16},
        {"model": "mlp"},
        {"model": "cnn", "epsilon": 1000, "batch_size": 16, "rounds": 5},
        {"encoder": "pixels"},
        {"partition": "dirichlet", "initial_labels": 5},
        {"privacy": "client", "epsilon": 1000, "max_grad_norm": 1, "clients": 6, "rounds": 8},
    ],
    ids=str,
)
def test_every_way_of_training_learns(keys, small, tmp_path):
    keys = small | {"epsilon": 50, "queries_per_round": 20, "selector": "random"} | keys
    assert fl_al.run(out=tmp_path, engine="inline", insecure_noise_seed=0, **keys).accuracy > 0.7


def test_a_stand_in_oracle_learns_from_records_that_no_site_holds(small, tmp_path):
    from fl_al.job import open_job
    from fl_al.simulation import cut

    fl_al.run(out=tmp_path, engine="inline", oracle="model", **small)
    parts, labels = cut(open_job(tmp_path).config), load(small["dataset"]).train.labels
    rows = [row for site in queries(tmp_path).values() for row in site]
    assert len(parts.holdout.rows) == 60 and not np.isin(parts.holdout.rows, parts.pool.rows).any()
    assert np.mean([str(labels[int(row["id"])]) == row["label"] for row in rows]) > 0.8


def test_the_users_own_oracle_gives_the_labels(small, tmp_path):
    own = f"{Path(__file__).parent}/models/own_models.py:always_zero"
    fl_al.run(out=tmp_path, engine="inline", oracle_model=own, **small)
    assert {row["label"] for site in queries(tmp_path).values() for row in site} == {"0"}
