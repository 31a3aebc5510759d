"""Neighbouring pools at site 0, made to differ as much as the site's own selection lets them."""

import csv
import secrets
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fl_al.audit.server import History, serving
from fl_al.config import Config
from fl_al.privacy.plan import plan

CANDIDATES = 4

type Neighbours = tuple[Config, Config]


def made_up_images(config: Config) -> np.ndarray:
    """Uint8 [N, C, H, W], enough to leave the selector a choice: one image, varied a little.

    They are so alike that their gradients line up. They lie on a small sphere, which has no corners
    to steady a choice that looks at other records.
    """
    rng = np.random.default_rng(config.seed)
    count, shape = 2 * config.site_labels(config.rounds) + 32, config.image_shape
    places = rng.normal(size=(count, 4))
    places /= np.linalg.norm(places, axis=1, keepdims=True)
    images = rng.uniform(48, 208, shape) + np.tensordot(places, rng.uniform(-8, 8, (4, *shape)), 1)
    return images.round().astype(np.uint8)


def with_pool(config: Config, folder: Path, images: np.ndarray, labels: np.ndarray) -> Config:
    """Site 0 holds these records. Each other site holds one, which its oracle skips."""
    others = config.clients - 1
    names = np.array([*config.classes, ""])
    path = folder / f"{secrets.token_hex(8)}.npz"
    pixels = np.moveaxis(images, 1, -1)
    np.savez(
        path,
        x_train=np.concatenate([pixels, np.zeros((others, *pixels.shape[1:]), np.uint8)]),
        y_train=names[np.pad(labels, (0, others), constant_values=-1)],
        site_train=np.pad(np.arange(config.clients), (len(images) - 1, 0)),
        x_test=pixels[:1],
        y_test=names[:1],
    )
    return config.replace(dataset=str(path), partition="natural")


def plant(
    config: Config, folder: Path, images: np.ndarray, history: History, steps: Sequence[int]
) -> Neighbours:
    """Without the canary, and with it. Under client privacy, two wholly different pools."""
    labels = np.zeros(len(images), dtype=int)
    if config.privacy == "client":
        half = len(images) // 2
        fewer = with_pool(config, folder, images[:half], labels[:half])
        return fewer, with_pool(config, folder, images, labels + 1)

    def scout(pools: list[np.ndarray]) -> list[dict[int, int]]:
        """For each pool's rows: how many of the updates train on each, in the order of asking."""
        configs = [with_pool(config, folder, images[rows], labels[rows]) for rows in pools]
        return [
            {rows[place]: int((rounds >= round).sum()) for place, round in queries.items()}
            for rows, queries in zip(pools, _queries(configs, history, updates), strict=True)
        ]

    updates = [step for step in steps if plan(config)[step].round]
    rounds = np.array([plan(config)[step].round for step in updates])
    everything = np.arange(len(images))
    [uses] = scout([everything])
    pools = [np.delete(everything, row) for row in list(uses)[:CANDIDATES] or [0]]
    gains = np.array(
        [
            [uses.get(row, 0) - left.get(row, 0) for row in range(len(images))]
            for left in scout(pools)
        ]
    )
    best = np.abs(gains).sum(axis=1).argmax()
    # What the canary brings into the labelled set pulls one way, and what it pushes out the other.
    planted, rows = (gains[best] > 0).astype(int), pools[best]
    without = with_pool(config, folder, images[rows], planted[rows])
    return without, with_pool(config, folder, images, planted)


def _queries(configs: list[Config], history: History, steps: list[int]) -> list[dict[int, int]]:
    """For each config, the round in which site 0 queries each record, if it does."""
    with serving(configs, history) as server:
        for step in steps:
            server.open(step)
        paths = [server.folder / str(arm) / "sites/0/queries.csv" for arm in server.arms]
        tables = [csv.DictReader(path.read_text("utf-8").splitlines()) for path in paths]
    return [{int(row["id"]): int(row["round"]) for row in table} for table in tables]
