"""Parquet files of numeric features, or of encoded images as Hugging Face saves them."""

import json
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fl_al.data.headings import find_features, find_fields
from fl_al.data.labels import as_text, some_of
from fl_al.data.limits import MAX_ROWS, check_limit
from fl_al.data.raw import RawImage, RawSplit, Wanted, group_by_split, reading
from fl_al.errors import BadInput

KIND = "Parquet file"


def read_parquet(root: Path, files: list[str], wanted: Wanted) -> dict[str, RawSplit]:
    shards: dict[str, list[Shard]] = {}
    for name, group in wanted.among(group_by_split(files)).items():
        for file in group:
            shards.setdefault(name, []).append(shard := Shard.open(root / file, wanted))
            wanted = replace(wanted, columns=tuple(shard.features))
    if len(shards) == 1 and "split" in shard.fields:
        [only] = shards.values()
        return wanted.among(_split(root, only).divided(_texts(only, "split")))
    return {name: _split(root, group) for name, group in shards.items()}


@dataclass(frozen=True)
class Shard:
    path: Path
    rows: int
    image: str | None
    features: dict[str, str]
    """The file's own name for each feature."""
    fields: dict[str, str]
    names: dict[str, tuple[str, ...]]
    """For each column of class numbers, what they stand for."""

    @classmethod
    def open(cls, path: Path, wanted: Wanted) -> Shard:
        with reading(path, KIND), pq.ParquetFile(path) as file:
            schema, rows = file.schema_arrow, file.metadata.num_rows
            metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
            names = {
                column: tuple(map(as_text, feature["names"]))
                for column, feature in metadata.get("info", {}).get("features", {}).items()
                if "names" in feature and column in schema.names
            }
        image = next((field.name for field in schema if _holds_images(field)), None)
        others = [name for name in schema.names if name != image]
        fields = {field: others[at] for field, at in find_fields(others, wanted.columns).items()}
        if unused := [name for name in names if name not in fields.values()]:
            others = [n for n in others if n != fields.setdefault("label", unused[0])]
        if wanted.to_predict:
            fields = {field: name for field, name in fields.items() if field == "file"}
        places = {} if image else find_features(path, others, wanted.columns)
        features = {name: others[at] for name, at in places.items()}
        for name in features.values():
            if not _holds_numbers(kind := schema.field(name).type):
                raise BadInput(
                    f"{path}: column {name!r} holds {kind}, which is neither images nor numbers; "
                    f"list the columns to use in `columns` (it has {some_of(others)})"
                )
        return cls(path, rows, image, features, fields, names)

    def texts(self, column: str | None) -> list[str]:
        if column is None:
            return [""] * self.rows
        with reading(self.path, KIND), pq.ParquetFile(self.path) as file:
            values = file.read([column])[column]
            if pa.types.is_nested(values.type):
                raise BadInput(f"{self.path}: {column} holds {values.type}, not one value a row")
            names = {str(number): name for number, name in enumerate(self.names.get(column, ()))}
            return [names.get(text, text) for text in map(as_text, values.to_pylist())]

    def records(self) -> Iterator[RawImage]:
        if self.image is None:
            for batch in self._batches(list(self.features.values()), 4096):
                columns = (batch[name].cast(pa.float64(), False) for name in self.features.values())
                yield from np.column_stack([c.to_numpy(zero_copy_only=False) for c in columns])
            return
        cells = (cell for batch in self._batches([self.image], 64) for cell in batch[0].to_pylist())
        for row, cell in enumerate(cells):
            if not (content := cell["bytes"] if isinstance(cell, dict) else cell):
                raise BadInput(f"{self.path}, row {row}: holds no image")
            yield content

    def _batches(self, columns: list[str], size: int) -> Iterator[pa.RecordBatch]:
        # Without a buffer, Arrow reads a whole row group at once.
        with (
            reading(self.path, KIND),
            pq.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file,
        ):
            yield from file.iter_batches(size, columns=columns, use_threads=False)


def _holds_images(field: pa.Field) -> bool:
    if pa.types.is_struct(field.type):
        return field.type.get_field_index("bytes") >= 0
    return field.type in (pa.binary(), pa.large_binary(), pa.binary_view())


def _holds_numbers(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(test(kind) for test in tests)


def _texts(shards: list[Shard], field: str) -> list[str]:
    return [text for shard in shards for text in shard.texts(shard.fields.get(field))]


def _split(root: Path, shards: list[Shard]) -> RawSplit:
    starts = list(accumulate((shard.rows for shard in shards), initial=0))
    check_limit(root, starts[-1], MAX_ROWS, "rows")

    def where(row: int) -> str:
        number = bisect_right(starts, row) - 1
        return f"{shards[number].path}, row {row - starts[number]}"

    ids = _texts(shards, "file")
    return RawSplit(
        images=lambda: (record for shard in shards for record in shard.records()),
        labels=_texts(shards, "label"),
        sites=_texts(shards, "site"),
        patients=_texts(shards, "patient"),
        ids=ids if all(ids) else None,
        classes=shards[0].names.get(shards[0].fields.get("label", ""), ()),
        columns=tuple(shards[0].features),
        where=where,
    )
