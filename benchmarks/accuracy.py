"""The accuracy tables of docs/results.md. Stopped and run again, it goes on where it was."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

import fl_al
from fl_al.comparison.outcome import Contest, Outcome
from fl_al.comparison.statistics import Estimate
from fl_al.config import read
from fl_al.selection.plugins import built_in

CONFIGS = Path(__file__).parents[1] / "configs"

type Settings = dict[str, tuple[str, dict[str, object]]]
"""By name: a shipped config, and keys on top of it."""


@dataclass(frozen=True)
class Group:
    selectors: list[str]
    seeds: int
    settings: Settings
    measure: str = "accuracy"


def ways_of(config: str) -> Settings:
    return {"soft": (config, {}), "hard": (config, {"soft-labels": False})}


UNEVEN = {"partition": "dirichlet", "alpha": 0.1}
SMALL = {  # what two cores allow
    "rounds": 1,
    "initial-labels": 950,
    "candidates": 1000,
    "unlabelled": 950,
    "ensemble": 1,
    "classifier-steps": 100,
}
GROUPS = {
    "defaults": Group(
        ["mmmi"],
        5,
        {
            "mnist-5k": ("default", {}),
            "mnist": ("mnist", {}),
            "cifar10-140": ("cifar10", {}),
        },
    ),
    "selectors": Group(
        list(built_in()),
        10,
        {
            "200-labels": ("mnist", {"queries-per-round": 2}),
            "imbalance": ("mnist", {"imbalance": 50}),
            "imbalance-dirichlet": ("mnist", {"imbalance": 50} | UNEVEN),
            "cifar10": ("cifar10", {}),
            "cifar10-dirichlet": ("cifar10", UNEVEN),
        },
        "balanced_accuracy",
    ),
    "paper": Group(
        ["mmmi", "entropy"],
        3,
        {
            "mnist": ("paper-mnist", {}),
            "mnist-client": ("paper-mnist", {"privacy": "client"}),
            "cifar10": ("paper-cifar10", {}),
        },
    ),
    "mixture": Group(
        ["paper"],
        5,
        ways_of("synthetic-mnist") | {"soft-no-dp": ("synthetic-mnist", {"privacy": "off"})},
    ),
    "gan": Group(["paper"], 3, ways_of("synthetic-mnist-gan")),
    "synthetic-cifar10": Group(
        ["rand-s"],
        1,
        {
            "wgan-gp": ("synthetic-cifar10", SMALL | {"gan-steps": 100, "gan-sample-rate": 0.001}),
            "mixture": ("synthetic-cifar10", SMALL | {"generator": "mixture"}),
        },
    ),
}


def cell(values: list[float]) -> str:
    spread = f" ± {100 * stdev(values):.2f}" if len(values) > 1 else ""
    return f"{100 * fmean(values):.2f}{spread}"


def table(contests: dict[str, Contest], measure: str) -> str:
    """Means ± standard deviations. The last column pairs by seed, with a 95% interval."""
    scores: dict[str, list[list[float]]] = {}
    for contest in contests.values():
        for each in contest.ranking:
            scores.setdefault(each.name, []).append([*each.values(measure).values()])
    overall = {name: [*map(fmean, zip(*rows, strict=True))] for name, rows in scores.items()}
    first = next(iter(contests.values())).reference.name
    lines = [["selector", *contests, "mean", f"less {first}"], ["---"] * (len(contests) + 3)]
    for name in sorted(scores, key=lambda name: -fmean(overall[name])):
        gap = Estimate.of([a - b for a, b in zip(overall[name], overall[first], strict=True)])
        less = "" if name == first else f"{100 * gap.mean:+.2f} ± {100 * (gap.margin or 0):.2f}"
        lines.append([name, *map(cell, scores[name]), f"{100 * fmean(overall[name]):.2f}", less])
    lines.append(["ε", *(str(each.reference.epsilon) for each in contests.values()), "", ""])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", choices=GROUPS)
    parser.add_argument("settings", nargs="*", help="all of the group's, if none is named")
    parser.add_argument("--mnist", default="mnist", help="a copy of the data set")
    parser.add_argument("--cifar10", default="cifar10", help="a copy of the data set")
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--engine", default="inline")
    parser.add_argument("--out", type=Path, default=Path("build/accuracy"))
    options = parser.parse_args()
    group, contests = GROUPS[options.group], {}
    if unknown := set(options.settings) - group.settings.keys():
        parser.error(f"{min(unknown)} is not one of {', '.join(group.settings)}")
    for name in options.settings or group.settings:
        stem, keys = group.settings[name]
        file, out = CONFIGS / f"{stem}.toml", options.out / options.group / name
        data = read(file, {}).dataset
        fl_al.compare(
            file,
            selectors=group.selectors,
            seeds=options.seeds or group.seeds,
            ceiling=False,
            out=out,
            engine=options.engine,
            dataset={"mnist": options.mnist, "cifar10": options.cifar10}.get(data, data),
            **keys,
        )
        [contests[name]] = Outcome(out).contests
    print(table(contests, group.measure))


if __name__ == "__main__":
    main()
