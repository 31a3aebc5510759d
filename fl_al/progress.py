"""Progress bars, on standard error."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.progress import track

console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)


def with_progress[T](items: Sequence[T], description: str) -> Iterator[T]:
    """A bar on a terminal. Elsewhere, as in Flower's log, a line every ten seconds."""
    if console.is_terminal:
        yield from track(items, description, console=console, transient=True)
        return
    spoke = console.get_time()
    for done, item in enumerate(items):
        if console.get_time() - spoke > 10:
            spoke = console.get_time()
            console.print(f"{description}: {done / len(items):.0%}")
        yield item
