"""The two kinds of selector, and how one is found by name."""

import difflib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module, metadata
from typing import Any, overload

import torch
from torch import Tensor

from fl_al.errors import BadInput
from fl_al.references import describe, follow
from fl_al.selection.pool import Pool

ENTRY_POINTS = "fl_al.selectors"


@dataclass(frozen=True)
class Plugin:
    function: Callable[..., Any]

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", repr(self.function))

    @property
    def summary(self) -> str:
        return (self.function.__doc__ or "").strip().partition("\n")[0]

    def fault(self, what: str) -> BadInput:
        return BadInput(f"selector {self.name}: {what}")

    def _tensor_from(self, function: Callable[..., Any], *arguments: Any) -> Tensor:
        try:
            result = function(*arguments)
        except Exception as error:
            raise self.fault(f"raised {describe(error)}") from error
        try:
            return torch.as_tensor(result).detach().cpu()
        except TypeError, ValueError, RuntimeError:
            raise self.fault(f"returned {type(result).__name__}, not a tensor") from None


@dataclass(frozen=True)
class Scorer(Plugin):
    group: Callable[[Pool], Any] | None = None
    share: float = 0.0

    def cap(self, k: int) -> int:
        return max(1, math.ceil(self.share * k))

    def scores(self, pool: Pool) -> Tensor:
        """Float64 [N, 2]: each record's score and its group."""
        columns = torch.zeros(2, len(pool), dtype=torch.float64)
        for place, function in enumerate(filter(None, (self.function, self.group))):
            column = self._tensor_from(function, pool)
            if column.shape != (len(pool),):
                raise self.fault(
                    f"returned shape {list(column.shape)} for {len(pool)} records; "
                    "it must give one number for each"
                )
            columns[place] = column
        return columns.T


@dataclass(frozen=True)
class Selector(Plugin):
    may_stop: bool = False

    def pick(self, pool: Pool, k: int) -> Tensor:
        """Distinct positions in the pool, [k]."""
        picks = self._tensor_from(self.function, pool, k)
        if picks.ndim != 1 or len(picks) > k or (len(picks) < k and not self.may_stop):
            raise self.fault(f"returned shape {list(picks.shape)}; it must give {k} indices")
        if len(picks) and (picks.is_floating_point() or picks.dtype == torch.bool):
            raise self.fault(f"returned {picks.dtype} values; indices are integers")
        picks = picks.long()
        if ((picks < 0) | (picks >= len(pool))).any():
            raise self.fault(f"returned an index outside the pool of {len(pool)}")
        if len(picks.unique()) < len(picks):
            raise self.fault("repeated an index")
        return picks


@overload
def scorer(function: Callable[[Pool], Any], /) -> Scorer: ...
@overload
def scorer(
    *, group: Callable[[Pool], Any], share: float = 0.0
) -> Callable[[Callable[[Pool], Any]], Scorer]: ...
def scorer(function: Any = None, /, *, group: Any = None, share: float = 0.0) -> Any:
    """Marks `function(pool)`: one score for each record, from that record alone. Highest wins.

    `group(pool)` may give each record a group, again from that record alone. A group then gets
    one of a site's queries in a round, or up to that `share` of them. Any left go by score.
    """
    return Scorer(function, group, share) if function else partial(Scorer, group=group, share=share)


@overload
def selector(function: Callable[[Pool, int], Any], /) -> Selector: ...
@overload
def selector(*, may_stop: bool) -> Callable[[Callable[[Pool, int], Any]], Selector]: ...
def selector(function: Any = None, /, *, may_stop: bool = False) -> Any:
    """Marks `function(pool, k)`: k distinct indices into the pool, or fewer if it `may_stop`."""
    return Selector(function, may_stop) if function else partial(Selector, may_stop=may_stop)


def built_in() -> dict[str, Scorer | Selector]:
    return import_module("fl_al.selection.library").BUILT_IN


def installed() -> dict[str, str]:
    """The references of other packages' selectors, by name."""
    return {entry.name: entry.value for entry in metadata.entry_points(group=ENTRY_POINTS)}


def find(name: str) -> Scorer | Selector:
    if name in built_in():
        return built_in()[name]
    reference = name if ":" in name else installed().get(name)
    if reference is None:
        near = difflib.get_close_matches(name, [*built_in(), *installed()], n=1)
        hint = f"did you mean {near[0]}?" if near else "`fl-al selectors` lists them"
        raise BadInput(f"selector: no {name!r}; {hint}")
    return decorated(follow(reference, "selector"), name)


def decorated(found: object, name: str) -> Scorer | Selector:
    if not isinstance(found, Scorer | Selector):
        raise BadInput(f"selector: {name} lacks the decorator @scorer or @selector")
    return found
