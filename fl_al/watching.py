"""Following a job's log from outside the server, for the progress bar and the outcome."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from fl_al.files import LOG_FILE
from fl_al.progress import console

_ENDINGS = "done:", "failed:", "waiting:"
_STEP = re.compile(r"(?:survey|generator|round) (\d+)/(\d+)")


class LogTail:
    """The whole lines that the log gains from now on."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / LOG_FILE
        self._offset = self._path.stat().st_size if self._path.exists() else 0
        self.lines: list[str] = []

    def read(self) -> list[str]:
        if not self._path.exists():
            return []
        with self._path.open("rb") as file:
            file.seek(self._offset)
            whole = b"".join(file.read().rpartition(b"\n")[:2])
        self._offset += len(whole)
        new = whole.decode(errors="replace").splitlines()
        self.lines += new
        return new

    def failure(self) -> str | None:
        self.read()
        _, found, cause = "\n".join(["", *self.lines]).partition("\nfailed: ")
        return cause if found else None


@contextmanager
def showing_progress(folder: Path) -> Iterator[None]:
    """A bar on a terminal, and the log's lines elsewhere."""
    tail, finished = LogTail(folder), threading.Event()
    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=console, disable=not console.is_terminal)
    task = bar.add_task("starting", total=None)

    def follow() -> None:
        last = False
        while not last:
            last = finished.wait(0.1)
            for line in tail.read():
                if console.is_terminal and (step := _STEP.match(line)):
                    bar.update(task, description=line, completed=int(step[1]), total=int(step[2]))
                elif line.startswith(_ENDINGS):
                    return
                else:
                    console.print(line)

    follower = threading.Thread(target=follow, daemon=True)
    with bar:
        follower.start()
        try:
            yield
        finally:
            finished.set()
            follower.join()
