"""What the command line and Python both call. Heavy imports wait until the keys are checked."""

from __future__ import annotations  # `inspect.signature` would look up the names left unimported

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fl_al import engines
from fl_al.comparison.design import Design, extended, home_of, load_design
from fl_al.config import Config, read
from fl_al.errors import BadInput
from fl_al.references import check_reachable, name_of, pin

if TYPE_CHECKING:
    from fl_al.results import Comparison, Run

ENGINES = re.compile(r"inline|ray(@\S+:[0-9]{1,5})?")


def run(
    config: Path | str | None = None,
    *,
    out: Path | str | None = None,
    engine: str = "ray",
    **keys: Any,
) -> Run:
    """Run one experiment: the keys of the TOML file `config`, if given, with `keys` on top.

    `dataset` and `test_data` may be `(x, y)`, a DataFrame or a torch `Dataset`, and `selector`
    and `model` the functions themselves.

    Raises `BadInput` before anything starts, or `RunFailed`.
    """
    check_engine(engine)
    checked = pinned(_read(config, keys, engine))
    with engines.start(engine, [checked]) as started:
        from fl_al.launching import drive
        from fl_al.preparation import create_job, new_folder

        folder = new_folder(out)
        drive(folder, create_job(folder, {".": checked}), started)
    return _reported(folder)


def compare(
    config: Path | str | None = None,
    *,
    selectors: Iterable[Any] | str | None = None,
    seeds: int | None = None,
    sweep: Mapping[str, Iterable[Any] | str] | None = None,
    target: float | None = None,
    ceiling: bool = True,
    out: Path | str | None = None,
    engine: str = "ray",
    **keys: Any,
) -> Comparison:
    """Run every selector with every seed, for every combination of the values in `sweep`.

    Differences are taken from the first selector. `target` is the accuracy to count labels to,
    and `ceiling` adds arms that have every label. If `out` holds a comparison with the same
    keys, this adds the arms that it lacks.
    """
    check_engine(engine)
    checked = _read(config, keys, engine)
    folder = Path(out).expanduser().resolve() if out else None
    saved = load_design(folder) if folder else None
    design = extended(saved, checked, selectors, seeds, sweep or {}, target, ceiling)
    swept = [value for axis in design.sweep.values() for value in axis.values()]
    check_reachable([*design.selectors.values(), *swept], engine)
    return _conduct(folder if saved else out, design, saved, engine)


def resume(folder: Path | str, *, engine: str = "ray") -> Run | Comparison:
    """Go on with a run or a comparison that stopped. An arm's folder stands for its comparison.

    No label is asked for twice, and ε stays within the plan.
    """
    check_engine(engine)
    folder = Path(folder).expanduser().resolve()
    if home := home_of(folder):
        design = load_design(home)
        assert design
        return _conduct(home, design, design, engine)
    from fl_al.job import open_job

    job = open_job(folder)
    with engines.start(engine, [job.config]) as started:
        from fl_al.launching import drive

        drive(folder, job, started)
    return _reported(folder)


def _conduct(
    out: Path | str | None, design: Design, saved: Design | None, engine: str
) -> Comparison:
    with engines.start(engine, map(design.config, design.entries)) as started:
        from fl_al.comparison.conduct import conduct
        from fl_al.preparation import new_folder
        from fl_al.results import Comparison

        folder = Path(out) if out and saved else new_folder(out)
        conduct(folder, design, saved, started)
    return Comparison(folder)


def _reported(folder: Path) -> Run:
    from fl_al.reports.write import is_stale, write_reports
    from fl_al.results import Run

    if is_stale(folder):
        write_reports(folder)
    return Run(folder)


def _read(file: Path | str | None, keys: Mapping[str, Any], engine: str) -> Config:
    """Functions and data that are given as objects get names, which a run's folder can hold."""
    named, data = {}, {}
    for key, value in keys.items():
        key = key.replace("_", "-")
        if key in ("dataset", "test-data") and not isinstance(value, str | Path | int | None):
            data[key] = value
        elif key in ("selector", "model", "oracle-model") and callable(value):
            if hasattr(value, "state_dict"):
                raise BadInput(f"{key}: give a function that builds the module, not the module")
            named[key] = name_of(value)
        else:
            named[key] = value
    config = read(file, named)
    check_reachable([config.selector, config.model, config.oracle_model], engine)
    if not data:
        return config
    from fl_al.data.given import saved

    return config.replace(**{key: saved(value, key) for key, value in data.items()})


def check_engine(engine: str) -> None:
    if not ENGINES.fullmatch(str(engine)):
        raise BadInput(f"engine: should be ray, inline or ray@HOST:PORT, not {engine!r}")


def pinned(config: Config) -> Config:
    """With the user's own files named so that they are found from any folder."""
    keys = "selector", "model", "oracle_model", "generator", "gan_networks"
    return config.replace(**{key: pin(getattr(config, key)) for key in keys})
