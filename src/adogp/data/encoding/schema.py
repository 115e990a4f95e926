"""The agreement between an input and a model: columns, classes, categories and scaling."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self, cast

import numpy as np

from adogp.data.encoding.columns import Column, Place
from adogp.data.encoding.labels import Census, Labels
from adogp.data.encoding.pairs import SparseFeatures
from adogp.data.encoding.tables import TableFeatures
from adogp.data.pieces import Piece, Sparse, Table
from adogp.errors import AdogpError
from adogp.learning.recipe import Shape
from adogp.learning.rows import Rows

_MOST_EVIDENCE = 32


@dataclass
class Findings:
    """What a scan has seen. `evidence` has, for each column that the sample left blank, rows that fill it."""

    labels: Census = field(default_factory=Census)
    features: Counter[Any] = field(default_factory=Counter)
    evidence: dict[int, Piece] = field(default_factory=dict)

    def merge(self, other: "Findings") -> None:
        self.labels.merge(other.labels)
        self.features.update(other.features)
        self.evidence = other.evidence | self.evidence

    @property
    def pieces(self) -> list[Piece]:
        return list({id(piece): piece for piece in self.evidence.values()}.values())


@dataclass(frozen=True)
class Schema:
    """`entries` and `row_norm` describe a typical encoded row."""

    features: TableFeatures | SparseFeatures
    labels: Labels = field(default_factory=Labels)
    entries: float = 1.0
    row_norm: float = 1.0

    @property
    def shape(self) -> Shape:
        features, labels = self.features, self.labels
        used = int(not features.intercept), features.slots
        return Shape(
            features.width, features.sparse, len(labels.keys), self.entries, self.row_norm, labels.guessing_loss, used
        )

    @property
    def missing(self) -> Sequence[str]:
        return self.features.missing if isinstance(self.features, TableFeatures) else ()

    def label_place(self, piece: Piece) -> Place | None:
        if isinstance(piece, Table) != isinstance(self.features, TableFeatures):
            kinds = ("a table", "sparse rows") if isinstance(piece, Table) else ("sparse rows", "a table")
            raise AdogpError(f"{piece.origin.name} holds {kinds[0]}, but the training data is {kinds[1]}.")
        return self.features.label_place(cast(Any, piece))

    def required_label(self, piece: Piece) -> Place:
        place = self.label_place(piece)
        if place is None:
            raise AdogpError(f"{piece.origin.name} has no labels.")
        return place

    def encode(self, piece: Piece, dtype: np.dtype, learning: bool = True, may_grow: bool = False) -> Rows:
        """`may_grow` lets a flood of new features raise `Outgrown`, rather than crowd the spare slots."""
        place = self.required_label(piece) if learning else self.label_place(piece)
        if place is None:
            labels = np.full(piece.size, -1.0 if self.labels.keys else np.nan)
        else:
            labels = self.labels.encode(*place, self.missing, learning)
        if isinstance(self.features, TableFeatures):
            return self.features.encode(cast(Table, piece), labels, dtype, may_grow)
        rows = self.features.encode(cast(Sparse, piece), labels, dtype, may_grow, learning)
        if rows.offsets.size and len(self.labels.keys) > 2:
            raise AdogpError(f"{piece.origin.name} gives offsets after its importances; those need one output.")
        return rows._replace(offsets=rows.offsets / self.labels.scale) if rows.offsets.size else rows

    def survey(self, piece: Piece, findings: Findings) -> None:
        findings.labels.add(*self.required_label(piece), self.missing)
        self.features.survey(cast(Any, piece), findings.features)
        if isinstance(self.features, TableFeatures) and len(findings.pieces) < _MOST_EVIDENCE:
            findings.evidence = (
                dict.fromkeys(self.features.filled_blanks(cast(Table, piece)), piece) | findings.evidence
            )

    def measured(self, sample: Sequence[Piece], dtype: np.dtype) -> Self:
        """With the size of a typical row. Encoding the sample also finds most errors before anything starts."""
        entries = squares = rows = 0.0
        for piece in sample:
            values = self.encode(piece, dtype).values
            entries, rows = entries + np.count_nonzero(values), rows + piece.size
            squares += float(np.einsum("i,i->", values, values, dtype=np.float64))
        return replace(self, entries=max(1.0, entries / rows), row_norm=float(np.sqrt(squares / rows)) or 1.0)

    def to_record(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """JSON values, and arrays."""
        values = {f.name: getattr(self.features, f.name) for f in fields(self.features)}
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        plain = {name: value for name, value in values.items() if name not in arrays}
        if isinstance(self.features, TableFeatures):
            plain |= {name: [vars(column) for column in plain[name]] for name in ("numeric", "categorical")}
        record = {"features": plain, "labels": asdict(self.labels), "entries": self.entries, "row_norm": self.row_norm}
        return record, arrays

    @classmethod
    def from_record(cls, record: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        plain = record["features"]
        features: TableFeatures | SparseFeatures
        if "numeric" in plain:
            columns = {name: [Column(**column) for column in plain[name]] for name in ("numeric", "categorical")}
            features = TableFeatures(**plain | columns | arrays)
        else:
            features = SparseFeatures(**plain | arrays)
        return cls(features, Labels(**record["labels"]), record["entries"], record["row_norm"])
