"""Write any input as a prepared file."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from adogp.data.encoding.columns import Place, column_categories, number_text
from adogp.data.encoding.design import design_features
from adogp.data.encoding.labels import Census, Labels
from adogp.data.encoding.pairs import refuse_large
from adogp.data.encoding.schema import Schema
from adogp.data.encoding.tables import TableFeatures
from adogp.data.formats.prepared import MARK, VERSION
from adogp.data.pieces import Piece, Sparse, Table
from adogp.data.readahead import in_parallel
from adogp.data.source import Source
from adogp.errors import AdogpError, explained
from adogp.messages import Progress
from adogp.settings import Columns, Learning, Reading

_EXACT_IN_SINGLE = 2**24


def write_prepared(
    source: Source,
    reading: Reading,
    columns: Columns,
    path: str | Path,
    schema: Schema | None = None,
    meanwhile: Callable[[], object] = lambda: None,
) -> int:
    """Returns the number of rows. `schema` says what the columns are, if that is known."""
    sample, complete = source.sample()
    while not sample and not complete and not source.rereadable:
        sample, complete = source.sample()
    if not sample:
        raise AdogpError(f"{source.name} has no rows.")
    writer = _Writer(schema or design_features(sample, reading, columns, Learning(), 1), sample)
    with (
        explained(f"cannot write {path}"),
        open(path, "w+b") as stream,
        h5py.File(stream, "w") as file,
        Progress(source.rows) as progress,
    ):
        for piece in in_parallel(lambda raw: raw.parse(), source.stream()):
            meanwhile()
            if piece.size:
                writer.add(file, piece)
                progress.show(writer.rows)
        file["about"] = json.dumps(writer.about())
        file.attrs[MARK] = VERSION
    return writer.rows


class _Writer:
    def __init__(self, schema: Schema, sample: list[Piece]) -> None:
        self._schema, self._census, self.rows, self._entries = schema, Census(), 0, 0
        for piece in sample:
            self._census.add(*schema.required_label(piece), schema.missing)
        self._word_labels = any(isinstance(key, str) for key in self._census.without_strays().counts)
        self._vocabularies: dict[int | None, dict[str, int]] = {}
        self._dtype: Any = np.float32
        features = schema.features
        if isinstance(features, TableFeatures):
            # Single precision would blur a column, such as a time stamp, that lies far from zero.
            far = (np.abs(features.shift * features.factor) > 100).any()
            exact = all(isinstance(key, str) or float(np.float32(key)) == key for key in self._census.counts)
            self._dtype = np.float64 if far or (not exact and features.label is not None) else np.float32

    def add(self, file: h5py.File, piece: Piece) -> None:
        features, place = self._schema.features, self._schema.required_label(piece)
        if isinstance(piece, Sparse):
            refuse_large(piece, piece.values, 1e30)
            _append(file, "numbers", self._labels(place, 0)[:, None])
            _append(file, "values", piece.values.astype(np.float32))
            _append(file, "indices", piece.indices)
            _append(file, "starts", piece.starts[self.rows > 0 :] + self._entries)
            self._entries += piece.values.size
            for name, default in (("importance", 1.0), ("offsets", 0.0)):
                given = getattr(piece, name)
                if given.size and name not in file and self.rows:
                    _append(file, name, np.full(self.rows, default))
                if given.size or name in file:
                    _append(file, name, given if given.size else np.full(piece.size, default))
        else:
            assert isinstance(features, TableFeatures)
            _append(file, "numbers", self._cells(piece, features, place))
            if features.label is None:
                _append(file, "target", self._labels(place, None)[:, None])
        self.rows += piece.size

    def _cells(self, table: Table, features: TableFeatures, label: Place) -> np.ndarray:
        at, numbers = features.positions(table), np.full((table.size, features.count), np.nan, self._dtype)
        matrix, first = features.numbers(table)
        matrix = matrix[:, first : first + len(features.numeric)]
        features.refuse_large(table, matrix, matrix, 1e30)
        numbers[:, [column.position for column in features.numeric]] = matrix
        for column in features.categorical:
            numbers[:, column.position] = self._codes((table, at[column.position]), column.position)
        if features.label is not None:
            numbers[:, features.label] = self._labels(label, features.label)
        return numbers

    def _codes(self, place: Place, key: int | None) -> np.ndarray:
        """Codes into the file's vocabulary for that column; 0 for a missing cell."""
        vocabulary = self._vocabularies.setdefault(key, {"": 0})
        codes, texts = column_categories(*place, self._schema.missing)
        lookup = np.array([vocabulary.setdefault(text, len(vocabulary)) for text in texts], float)
        if len(vocabulary) > _EXACT_IN_SINGLE:
            raise AdogpError(f"{place[0].where(0, place[1])}: more than {_EXACT_IN_SINGLE:,} categories. See --ignore.")
        return lookup[codes]

    def _labels(self, place: Place, key: int | None) -> np.ndarray:
        table, column = place
        if not self._word_labels:
            if len(self._census.counts) <= 1000:
                self._census.add(table, column, self._schema.missing)
            return Labels().encode(table, column, self._schema.missing, learning=True)
        codes = self._codes(place, key)
        if not codes.all():
            raise AdogpError(f"{table.where(int(np.argmin(codes)), column)}: the label is missing.")
        return codes

    def about(self) -> dict[str, Any]:
        features, words = self._schema.features, {k: list(v)[1:] for k, v in self._vocabularies.items()}
        spellings = self._census.spellings if len(self._census.counts) <= 1000 else {}
        hints: dict[str, Any] = {
            "spellings": {number_text(k): v for k, v in spellings.items() if not isinstance(k, str)}
        }
        if isinstance(features, TableFeatures):
            used = {features.label, *(column.position for column in (*features.numeric, *features.categorical))}
            hints |= {
                "label": features.label,
                "ignore": [k for k in range(features.count) if k not in used],
                "categorical": [column.position for column in features.categorical],
                "dates": {column.position: column.date_format for column in features.numeric if column.date_format},
            }
        return {
            "rows": self.rows,
            "sparse": not isinstance(features, TableFeatures),
            "bits": getattr(features, "bits", None),
            "names": getattr(features, "names", None),
            "target_words": {0: words.pop(None)} if None in words else {},
            "words": words,
            "hints": hints,
        }


def _append(file: h5py.File, name: str, array: np.ndarray) -> None:
    if name not in file:
        rows = max(1, 2**18 // (array.itemsize * int(np.prod(array.shape[1:]))))
        shape = array.shape[1:]
        file.create_dataset(name, (0, *shape), array.dtype, maxshape=(None, *shape), chunks=(rows, *shape))
    dataset = file[name]
    dataset.resize(len(dataset) + len(array), axis=0)
    dataset[len(dataset) - len(array) :] = array
