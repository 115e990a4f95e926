"""Encode tables: scaled numbers first, then one slot for each category."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from adogp.compiled.lanes import LANES, load, load_some, nan_to_zero, padded, prefetch, store, total, zeros
from adogp.compiled.linking import link
from adogp.data.encoding.columns import (
    Column,
    Place,
    column_categories,
    column_numbers,
    has_words,
    infer_column,
    is_identifier,
    too_large,
)
from adogp.data.encoding.naming import (
    find_column,
    find_columns,
    guess_label,
    has_row_index,
    label_by_name,
    match_columns,
)
from adogp.data.encoding.scaling import column_scaling
from adogp.data.pieces import Table
from adogp.errors import AdogpError, Outgrown
from adogp.learning.rows import Rows, aligned
from adogp.settings import Columns, Learning, Reading

MOST_NAMED = 2**18
"""Categories beyond the commonest so many are hashed."""
MOST_SPARE = 2**20
_AHEAD = 2048


def standardise(
    numbers: np.ndarray,
    first: int,
    count: int,
    shift: np.ndarray,
    factor: np.ndarray,
    intercept: float,
    out: np.ndarray,
) -> float:
    """Scale `count` adjacent columns into padded rows behind the intercept. Returns the sum of their squares."""
    squares, width = zeros(shift), shift.size
    for row in range(numbers.shape[0]):
        for k in range(0, width, LANES):
            at = row * numbers.shape[1] + first + k
            prefetch(numbers, at + _AHEAD)
            raw = load_some(numbers, at, count - k)
            scaled = nan_to_zero((raw - load(shift, k)) * load(factor, k))
            squares += scaled * scaled
            store(out, row * width + 1 + k, scaled)
        out[np.uint64(row * width)] = intercept
    return total(squares)


@dataclass(frozen=True)
class TableFeatures:
    """`names`, `count`, `label` and each column's position describe the training table.

    `blank` are those of the numeric features that the sample showed nothing of: they were empty or constant.
    `identifiers` are the columns that had another word in every row.
    """

    names: list[str] | None
    count: int
    label: int | None
    numeric: list[Column]
    categorical: list[Column]
    missing: list[str]
    intercept: bool
    shift: np.ndarray = field(default_factory=lambda: np.empty(0))
    factor: np.ndarray = field(default_factory=lambda: np.empty(0))
    spare: int = 0
    blank: list[int] = field(default_factory=list)
    identifiers: list[int] = field(default_factory=list)

    @classmethod
    def outline(cls, sample: Sequence[Table], columns: Columns, reading: Reading, intercept: bool) -> Self:
        """What each column is, without scales or categories."""
        first = max(sample, key=lambda table: (table.names is not None, table.size))
        hints, count = first.hints, first.numbers.shape[1]
        ignored = find_columns(first, columns.ignore, "--ignore") | {*hints.get("ignore", ())}
        ignored |= {0} if has_row_index(first) else set()
        if first.target is not None and columns.label is not None:
            raise AdogpError(f"--label does not apply: {first.origin.name} has its labels apart from its features.")
        label: int | None = None
        if columns.label is not None:
            label = find_column(first, columns.label, "--label")
        elif first.target is None:
            label = hints["label"] if "label" in hints else guess_label(first, ignored)
        declared = find_columns(first, columns.categorical, "--categorical")
        kept = [k for k in range(count) if k != label and k not in ignored]
        if not kept:
            raise AdogpError(
                f"{first.origin.name} has no column besides the label. Is its separator right? See --separator."
            )
        names, missing = list(first.names) if first.names else None, list(reading.missing)
        draft = cls(names, count, label, [Column(k) for k in kept], [], missing, intercept)
        matches = [(table, draft.positions(table)) for table in sample]
        found = []
        for k in kept:
            if k in declared or k in hints.get("categorical", ()):
                found.append(Column(k, categories=[]))
            elif str(k) in hints.get("dates", ()):
                found.append(Column(k, date_format=hints["dates"][str(k)]))
            else:
                found.append(infer_column(k, [(table, at[k]) for table, at in matches], missing, reading.date_format))
        numeric = [column for column in found if column.categories is None]
        categorical = [column for column in found if column.categories is not None]
        worded = [column.position for column in categorical if column.position not in declared]
        identifiers = [k for k in worded if is_identifier([(table, at[k]) for table, at in matches])]
        return replace(draft, numeric=numeric, categorical=categorical, identifiers=identifiers)

    def without_identifiers(self) -> Self:
        kept = [column for column in self.categorical if column.position not in self.identifiers]
        return replace(self, categorical=kept) if kept or self.numeric else self

    def _scaled(self, sample: Sequence[Table], settings: Learning) -> Self:
        blocks = []
        for table in sample:
            numbers, first = self.numbers(table)
            blocks.append(numbers[:, first : first + len(self.numeric)])
            self.refuse_large(table, blocks[-1], blocks[-1], 1e100)
        values = np.concatenate(blocks, dtype=np.float64)
        shift, factor, blank = np.zeros(len(self.numeric)), np.ones(len(self.numeric)), np.isnan(values)
        if settings.scale == "standard":
            shift, factor = column_scaling(values, self.intercept)
            blank |= values == shift
        return replace(self, shift=shift, factor=factor, blank=np.flatnonzero(blank.all(axis=0)).tolist())

    def with_blanks_scaled(self, sample: Sequence[Table], settings: Learning) -> Self:
        """For a saved model, whose blank features may show their scale in new rows."""
        new, blank = self._scaled(sample, settings), np.isin(np.arange(len(self.numeric)), self.blank)
        shift, factor = np.where(blank, new.shift, self.shift), np.where(blank, new.factor, self.factor)
        return replace(self, shift=shift, factor=factor, blank=sorted({*self.blank} & {*new.blank}))

    def filled_blanks(self, table: Table) -> list[int]:
        """The blank features' columns that have words here, or many numbers far from the scale that they were given."""
        at = self.positions(table)
        columns = [at[self.numeric[k].position] for k in self.blank]
        sizes = np.abs((table.numbers[::16, columns] - self.shift[self.blank]) * self.factor[self.blank])
        off = ((sizes > 4) | ((sizes > 1e-6) & (sizes < 0.25))).sum(axis=0) > len(sizes) / 10
        worded = [
            not self.numeric[k].date_format and has_words(table, at_k, self.missing)
            for k, at_k in zip(self.blank, columns, strict=True)
        ]
        return [columns[k] for k in np.flatnonzero(off | np.array(worded, bool))]

    def fitted(self, sample: Sequence[Table], settings: Learning, unseen_rows: float) -> Self:
        """With scales and categories. `unseen_rows` are those beyond the sample; infinite for a pipe."""
        counts: Counter[Any] = Counter()
        for table in sample:
            self.survey(table, counts)
        # The share of categories seen only once estimates how often the next row brings a new one.
        novelty = sum(count == 1 for count in counts.values()) / sum(table.size for table in sample)
        expected = novelty * min(unseen_rows, 1e6) + max(0, len(counts) - MOST_NAMED)
        least = 2**16 if unseen_rows == np.inf else 2**12 if unseen_rows else 2**8
        spare = min(MOST_SPARE, max(least, 1 << int(4 * expected).bit_length()))
        return replace(self._scaled(sample, settings), spare=spare if self.categorical else 0).extended(counts)

    def survey(self, table: Table, counts: Counter[Any]) -> None:
        """Count the table's categories."""
        at = self.positions(table)
        for column in self.categorical:
            codes, texts = column_categories(table, at[column.position], self.missing)
            for text, count in zip(texts, np.bincount(codes, minlength=len(texts)).tolist(), strict=True):
                if count and (len(counts) < 2 * MOST_NAMED or (column.position, text) in counts):
                    counts[column.position, text] += count

    def extended(self, counts: Counter[Any], keep_slots: bool = False) -> Self:
        """With a slot for each of these categories. A saved model's slots cannot move, so it hashes new ones."""
        if keep_slots:
            return self
        named: dict[int, list[str]] = {column.position: [] for column in self.categorical}
        for (position, text), _ in counts.most_common(MOST_NAMED):
            named[position].append(text)
        columns = [Column(position, categories=sorted(texts)) for position, texts in named.items()]
        return replace(self, categorical=columns, spare=MOST_SPARE if len(counts) > MOST_NAMED else self.spare)

    @property
    def sparse(self) -> bool:
        return bool(self.categorical)

    @property
    def slots(self) -> int:
        return self._first_spare + self.spare

    @property
    def width(self) -> int:
        return self.slots if self.sparse else padded(self.slots)

    @cached_property
    def _first_spare(self) -> int:
        return 1 + len(self.numeric) + sum(map(len, self._slots))

    @cached_property
    def _slots(self) -> list[dict[str, int]]:
        slots, start = [], 1 + len(self.numeric)
        for column in self.categorical:
            slots.append({text: start + k for k, text in enumerate(column.categories or ())})
            start += len(slots[-1])
        return slots

    @cached_property
    def _memo(self) -> dict[Any, Any]:
        return {}

    def positions(self, table: Table) -> list[Any]:
        """Where each training column lies in `table`. Only the label and ignored ones may be absent."""
        key = table.names, table.numbers.shape[1]
        if key not in self._memo:
            at = match_columns(table, self.names, self.count, self.label)
            absent = [c.position for c in (*self.numeric, *self.categorical) if at[c.position] is None]
            if absent:
                listed = ", ".join(f'"{(self.names or [])[k]}"' for k in absent[:8])
                raise AdogpError(f"{table.origin.name} lacks {len(absent)} of the model's columns: {listed}.")
            numeric: list[Any] = [at[column.position] for column in self.numeric]
            self._memo[key] = at, numeric, bool((np.diff(numeric) == 1).all())
        return self._memo[key][0]

    def label_place(self, table: Table) -> Place | None:
        if table.target is not None:
            return table.target, 0
        at = self.positions(table)
        column = label_by_name(table, at) if self.label is None else at[self.label]
        return None if column is None else (table, column)

    def numbers(self, table: Table) -> tuple[np.ndarray, int]:
        """A matrix that has the numeric features side by side, and the first one's column. A copy only if need be."""
        self.positions(table)
        _, at, adjacent = self._memo[table.names, table.numbers.shape[1]]
        first = at[0] if at else 0
        if adjacent and not any(first <= k < first + len(at) for k in table.words):
            return table.numbers, first
        numbers = np.asarray(table.numbers.take(at, axis=1), np.float64 if table.words else None)
        for k, column in enumerate(self.numeric):
            if at[k] in table.words:
                numbers[:, k] = column_numbers(table, at[k], column.date_format, self.missing)
        return numbers, 0

    def refuse_large(self, table: Table, raw: np.ndarray, scaled: np.ndarray, limit: float) -> None:
        if (large := np.abs(scaled, dtype=np.float64) > limit).any():
            row, k = np.argwhere(large)[0]
            where = table.where(row, self.positions(table)[self.numeric[k].position])
            raise AdogpError(f"{where}: {too_large(raw[row, k])}.")

    def encode(self, table: Table, labels: np.ndarray, dtype: np.dtype, may_grow: bool) -> Rows:
        if may_grow and self.blank and (filled := self.filled_blanks(table)):
            raise Outgrown(f"{table.origin.name}, {table.title(filled[0])} fills in only after the sample.")
        (numbers, first), count = self.numbers(table), len(self.numeric)
        width = padded(1 + count)
        if numbers.dtype.char not in self._memo:
            scaling = [np.pad(side, (0, width - count)).astype(numbers.dtype) for side in (self.shift, self.factor)]
            self._memo[numbers.dtype.char] = scaling
        shift, factor = self._memo[numbers.dtype.char]
        out = aligned(table.size * width + 1, dtype, zeroed=False)
        if not link(standardise)(numbers, first, count, shift, factor, float(self.intercept), out) < 1e24:
            raw = numbers[:, first : first + count]
            self.refuse_large(table, raw, (raw - self.shift) * self.factor, 1e12)
        if not self.sparse:
            return Rows(out[:-1], labels, width)
        length = 1 + count + len(self.categorical)
        values, indices = np.ones((table.size, length), dtype), np.empty((table.size, length), np.uint32)
        values[:, : 1 + count] = out[:-1].reshape(-1, width)[:, : 1 + count]
        indices[:, : 1 + count] = np.arange(1 + count)
        at = self.positions(table)
        for k, (column, slots) in enumerate(zip(self.categorical, self._slots, strict=True)):
            codes, texts = column_categories(table, at[column.position], self.missing)
            lookup = [slots.get(text) or self._spare_slot(column, text, may_grow) for text in texts]
            indices[:, 1 + count + k] = np.array(lookup, np.uint32)[codes]
        return Rows(values.ravel(), labels, length, indices.ravel(), np.arange(table.size + 1) * length)

    def _spare_slot(self, column: Column, text: str, may_grow: bool) -> int:
        digest = zlib.crc32(text.encode(errors="replace"), column.position)
        if may_grow and self.spare < MOST_SPARE:
            strangers = self._memo.setdefault("strangers", set())
            strangers.add(digest)
            if len(strangers) > self.spare / 8:
                raise Outgrown("the input has many more categories than its sample.")
        return self._first_spare + (digest * 0x9E3779B1 >> 16) % self.spare
