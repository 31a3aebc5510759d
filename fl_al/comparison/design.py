"""What a comparison is made of: base keys, and the selectors, seeds and values that vary."""

import hashlib
import itertools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from fl_al.comparison.schemes import keys_of, spelled_out
from fl_al.config import Config, parse
from fl_al.errors import BadInput
from fl_al.files import write_atomically
from fl_al.references import name_of, pin, short_name

DESIGN_FILE = "comparison.json"
JOBS = "jobs"
CEILING = "all-labels"
DEFAULT_SEEDS, MOST_ARMS = 5, 10_000

type Setting = tuple[tuple[str, str], ...]
"""One value, as the user wrote it, for each swept key."""


class Entry(Struct, frozen=True):
    """An arm's place in the design. The ceiling's `selector` is None."""

    selector: str | None
    setting: Setting
    seed: int
    folder: str

    @property
    def place(self) -> str:
        """The folder, as seen from a job's."""
        return f"../../{self.folder}"


class Design(Struct, frozen=True):
    """`selectors`, and each key of `sweep`, map what the user wrote to what it stands for."""

    base: dict[str, Any]
    selectors: dict[str, str] = {}
    sweep: dict[str, dict[str, Any]] = {}
    seeds: int = 0
    ceiling: bool = True
    target: float | None = None

    @property
    def settings(self) -> list[Setting]:
        axes = [[(key, name) for name in names] for key, names in self.sweep.items()]
        return list(itertools.product(*axes))

    @property
    def entries(self) -> list[Entry]:
        seeds = range(self.base["seed"], self.base["seed"] + self.seeds)
        selectors = [*self.selectors, *[None] * self.ceiling]
        return [
            Entry(selector, setting, seed, self._folder(selector, setting, seed))
            for setting, seed, selector in itertools.product(self.settings, seeds, selectors)
        ]

    def config(self, entry: Entry) -> Config:
        swept = {key: self.sweep[key][name] for key, name in entry.setting}
        own: dict[str, Any] = {"selector": "random", "all-labels": True}
        if entry.selector is not None:
            own = keys_of(self.selectors[entry.selector])
        return parse(self.base | swept | own | {"seed": entry.seed})

    def _folder(self, selector: str | None, setting: Setting, seed: int) -> str:
        levels = [f"{key}={_folder_name(name)}" for key, name in setting]
        top = CEILING if selector is None else _folder_name(selector)
        return "/".join([top, *levels, f"seed-{seed}"])


def _folder_name(name: str) -> str:
    """Plain names stay. Others get a digest, so no two meet, even where case is ignored."""
    plain = re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,60}|\d{0,20}\.\d{1,20}", name)
    if plain and name not in (JOBS, CEILING):
        return name
    words = re.findall(r"[A-Za-z0-9_]+", Path(name).name.replace(".py:", ":"))
    return f"{'-'.join(words)[-60:] or '_'}+{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def extended(
    saved: Design | None,
    config: Config,
    selectors: Iterable[str] | str | None,
    seeds: int | None,
    sweep: Mapping[str, Iterable[Any] | str],
    target: float | None,
    ceiling: bool,
) -> Design:
    """The design that holds all that is asked for, and all of `saved`."""
    if seeds is not None and (type(seeds) is not int or seeds < 1):
        raise BadInput(f"seeds: should be a whole number from 1 up, not {seeds!r}")
    if target is not None and not (isinstance(target, int | float) and 0 < target <= 1):
        raise BadInput(f"target: should be an accuracy between 0 and 1, not {target!r}")
    base = {key: _anchored(key, value) for key, value in config.model_dump().items()}
    sweep = {key.strip().replace("_", "-"): values for key, values in sweep.items()}
    # Synthetic images have no last label, so no ceiling: `rand-r` is their yardstick.
    ceiling = ceiling and config.mode == "federated" and "mode" not in sweep
    if saved is None:
        saved = Design(base, sweep={key: {} for key in sweep}, ceiling=ceiling)
        selectors = [config.selector] if selectors is None else selectors
    _check_same(saved, base, sweep)

    axes = dict(saved.sweep)
    for key, values in sweep.items():
        if key in ("selector", "seed"):
            raise BadInput(f"sweep: {key} varies by --{key}s")
        names = _names(values, f"sweep: {key}")
        parsed = (config.replace(**{key: name}).model_dump()[key] for name in names)
        axes[key] = _union(axes[key], names, [_anchored(key, value) for value in parsed])
    names = [] if selectors is None else spelled_out(_names(selectors, "selectors"))
    design = Design(
        saved.base,
        _union(saved.selectors, [*map(short_name, names)], [*map(pin, names)]),
        axes,
        max(saved.seeds, seeds or saved.seeds or DEFAULT_SEEDS),
        saved.ceiling or ceiling,
        target or saved.target,
    )
    if (arms := design.seeds * len(design.selectors) * len(design.settings)) > MOST_ARMS:
        raise BadInput(f"seeds: this makes {arms:,} arms, and the most is {MOST_ARMS:,}")
    return design


def _check_same(saved: Design, base: Mapping[str, Any], sweep: Iterable[str]) -> None:
    for key in sweep:
        if key not in saved.sweep:
            raise BadInput(f"sweep: this comparison does not vary {key}; give another --out")
    for key, was in parse(saved.base).model_dump().items():
        if key != "selector" and key not in saved.sweep and base[key] != was:
            raise BadInput(
                f"{key}: this comparison has {was!r}, not {base[key]!r}. Give the same keys to "
                "add arms, or another --out"
            )


def _names(values: Iterable[Any] | str, key: str) -> list[str]:
    if not isinstance(values, Iterable):
        raise BadInput(f"{key}: give a list, not {values!r}")
    listed = values.split(",") if isinstance(values, str) else list(values)
    names = [name_of(value) if callable(value) else str(value).strip() for value in listed]
    if not names or not all(names):
        raise BadInput(f"{key}: give one or more, with commas between and none empty")
    return names


def _union(known: Mapping[str, Any], names: list[str], values: list[Any]) -> dict[str, Any]:
    """A value keeps its first name, so `8` and `8.0` are one arm."""
    union = dict(known)
    for name, value in zip(names, values, strict=True):
        if value not in union.values() and union.setdefault(name, value) != value:
            raise BadInput(f"{name}: in this comparison that is {union[name]}, not {value}")
    return union


def _anchored(key: str, value: Any) -> Any:
    """With the user's files named so that the comparison can go on from any folder."""
    if key in ("model", "oracle-model", "generator", "gan-networks") and ":" in value:
        return pin(value)
    if key in ("dataset", "test-data", "encoder", "oracle-model"):
        from fl_al.data.load import BUILT_IN

        path = Path(value).expanduser()
        if (
            value not in ("", "auto", "columns", "histograms", "pixels", *BUILT_IN)
            and path.exists()
        ):
            return str(path.resolve())
    return value


def home_of(folder: Path) -> Path | None:
    """The comparison that `folder` is, or is an arm or a job of."""
    for home in folder, *folder.parents:
        if design := load_design(home):
            inner = folder.relative_to(home)
            arms = (Path(entry.folder) for entry in design.entries)
            if inner.parent == Path(JOBS) or any(arm.is_relative_to(inner) for arm in arms):
                return home
            return None
    return None


def load_design(folder: Path) -> Design | None:
    path = folder / DESIGN_FILE
    if not path.is_file():
        return None
    try:
        return msgspec.json.decode(path.read_bytes(), type=Design)
    except msgspec.DecodeError as error:
        raise BadInput(f"{path} is damaged: {error}") from None


def save_design(folder: Path, design: Design) -> None:
    write_atomically(folder / DESIGN_FILE, msgspec.json.format(msgspec.json.encode(design)) + b"\n")
