"""A drawing surface and its axes. Text goes through ElementTree, which escapes it."""

import math
import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, tostring

WIDTH = 460
LETTER = 6.9  # a generous mean width of one character
INK, MUTED, GRID = "#1b2430", "#5d6877", "#e6e9ee"
FONT = "system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif"

_NOT_XML = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Node:
    element: Element

    def add(self, tag: str, words: str | None = None, /, **attributes: object) -> Node:
        named = {key.strip("_").replace("_", "-"): _show(v) for key, v in attributes.items()}
        child = SubElement(self.element, tag, named)
        child.text = words and _NOT_XML.sub(" ", words)
        return Node(child)

    def text(
        self, x: float, y: float, words: str, anchor: str = "middle", **attributes: object
    ) -> None:
        """`y` is the middle of the line."""
        self.add("text", words, x=x, y=y + 4, text_anchor=anchor, **attributes)

    def rule(
        self, x1: float, y1: float, x2: float, y2: float, colour: str, **attributes: object
    ) -> None:
        self.add("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=colour, **attributes)

    def finish(self, height: float) -> str:
        size = {"width": str(WIDTH), "height": f"{height:.0f}"}
        self.element.attrib |= size | {"viewBox": f"0 0 {WIDTH} {height:.0f}"}
        return tostring(self.element, encoding="unicode")


def canvas() -> Node:
    style = {"font-family": FONT, "font-size": "12.5", "fill": MUTED}
    return Node(Element("svg", {"xmlns": "http://www.w3.org/2000/svg", **style}))


def _show(value: object) -> str:
    return f"{round(value, 2):g}" if isinstance(value, float) else str(value)


def shortened(words: str, most: int) -> str:
    """Both ends are kept, since paths differ at the end and names at the start."""
    head = (most - 1) // 2
    return words if len(words) <= most else f"{words[:head]}…{words[head + 1 - most :]}"


@dataclass(frozen=True)
class Axis:
    """Maps values from `low` to `high` onto pixels from `start` to `end`."""

    low: float
    high: float
    step: float
    start: float
    end: float

    @classmethod
    def around(
        cls, values: list[float], start: float, end: float, whole: bool = False, snug: bool = False
    ) -> Axis:
        """With round ticks, `whole` numbers if asked. Unless `snug`, it ends on ticks."""
        low, high = min(values), max(values)
        if high - low <= 1e-9 * abs(high):
            low, high = (0, 2 * high or 1) if high >= 0 else (2 * low, 0)
        rough = max((high - low) / 6, whole)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        if not snug:
            low, high = math.floor(low / step + 1e-9) * step, math.ceil(high / step - 1e-9) * step
        return cls(low, high, step, start, end)

    def __call__(self, value: float) -> float:
        return self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start)

    @property
    def ticks(self) -> dict[float, str]:
        first = math.ceil(self.low / self.step - 1e-9)
        values = (i * self.step for i in range(first, math.floor(self.high / self.step + 1e-9) + 1))
        return {value: f"{value:,.9g}".replace("-", "−") for value in values}
