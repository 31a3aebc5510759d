"""One site's open questions, as the labelling page and `fl-al resume` see them."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fl_al import codec
from fl_al.errors import BadInput
from fl_al.files import ERROR_FILE, SYNTHETIC, write_atomically
from fl_al.job import open_job
from fl_al.labelling.sheet import PICTURES, Entry, Sheet
from fl_al.pictures import to_png

ASKED_FILE = "asked.msgpack"


@dataclass(frozen=True)
class Desk:
    """The site saves what it has `asked`, with the labels that it has taken. The rest are open."""

    folder: Path
    sheet: Sheet

    @classmethod
    def at(cls, folder: Path, classes: Sequence[str]) -> Desk:
        return cls(folder, Sheet(folder, classes))

    def ask(self, asked: list[Entry], pixels: Callable[[int], np.ndarray]) -> list[Entry] | None:
        """All the answers at once, or None: until then the person can undo any of them.

        `pixels` gives the image at a place in `asked`.
        """
        try:
            with self.sheet.lock:
                return self._ask(asked, pixels)
        except BadInput as slip:  # the queries wait until it is put right
            write_atomically(self.folder / ERROR_FILE, f"{slip}\n\n", durable=False)
            return None

    def _ask(self, asked: list[Entry], pixels: Callable[[int], np.ndarray]) -> list[Entry] | None:
        if asked != self.asked():
            for place, entry in enumerate(asked):
                # A row of numeric features has no picture.
                if entry.label is None and (image := pixels(place)).dtype == np.uint8:
                    path = self.sheet.image_path(entry.id)
                    path.parent.mkdir(exist_ok=True)
                    write_atomically(path, to_png(image), durable=False)
            codec.save(self.folder / ASKED_FILE, asked)
        entries = self.entries()
        if len(self.sheet) < len(entries) or not entries:
            self.sheet.write(entries, by_hand=True)
        if any(entry.label is None for entry in entries):
            return None
        codec.save(self.folder / ASKED_FILE, entries)
        shutil.rmtree(self.folder / PICTURES, ignore_errors=True)
        return entries

    def asked(self) -> list[Entry]:
        return codec.load(self.folder / ASKED_FILE, list[Entry]) or []

    def entries(self) -> list[Entry]:
        """All that was asked, with the sheet's answers on top."""
        asked = self.asked()
        answers = self.sheet.answers(entry.id for entry in asked)
        return [entry._replace(label=answers.get(entry.id, entry.label)) for entry in asked]

    def waiting(self) -> int:
        return sum(entry.label is None for entry in self.entries())

    def answer(self, id: str, label: int | None) -> None:
        """Saves at once. None takes an answer back."""
        with self.sheet.lock:
            entries = self.entries()
            if id not in {entry.id for entry in entries}:
                raise BadInput(f"{id!r} is not a record that was asked about")
            changed = [e._replace(label=label) if e.id == id else e for e in entries]
            self.sheet.write(changed, by_hand=True)


def desks(folder: Path) -> list[Desk]:
    """Of a run's folder, or of one site's own."""
    classes = open_job(folder).config.classes
    sites = sorted(folder.glob("sites/*"), key=lambda place: (len(place.name), place.name))
    places = folder, folder / SYNTHETIC, *sites
    return [Desk.at(place, classes) for place in places if (place / ASKED_FILE).exists()]
