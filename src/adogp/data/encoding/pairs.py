"""Encode sparse rows.

Slots come in this order: the intercept; *centred* features, which most rows have and every encoded row gets;
other *known* features, each with a factor of its own; and a *spread* of slots that all the rest reach by index.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from adogp.compiled.lanes import LANES, load_some, padded, prefetch, store, total, zeros
from adogp.compiled.linking import link
from adogp.data.encoding.columns import Place, too_large
from adogp.data.encoding.scaling import standardisation
from adogp.data.pieces import Sparse
from adogp.errors import AdogpError, Outgrown
from adogp.learning.rows import Rows, aligned
from adogp.settings import MOST_FEATURES, Learning

_SMALL_VOCABULARY = 4096


def arrange(
    values: np.ndarray,
    indices: np.ndarray,
    starts: np.ndarray,
    slots: np.ndarray,
    factors: np.ndarray,
    head: np.ndarray,
    spread: int,
    mask: int,
    out: Rows,
) -> tuple[float, int, int, int]:
    """Fill `out`. Each row opens with `head`; `slots` is 0 for features that are not known.

    Returns the sum of squares, the longest row, how many entries are not known, and the first beyond the spread.
    """
    squares, longest, strangers, beyond, at = 0.0, 0, 0, -1, 0
    sparse = out.starts.size > 0
    for row in range(starts.size - 1):
        base = at
        for k in range(head.size):
            out.values[np.uint64(base + k)] = head[k]
        for k in range(head.size if sparse else 0):
            out.indices[np.uint64(base + k)] = k
        at += head.size
        for k in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            index = np.int64(indices[k])
            slot = np.int64(slots[np.uint64(index)]) if index < slots.size else np.int64(0)
            value = values[k] * factors[np.uint64(slot)]
            squares += value * value
            if slot == 0:
                strangers += 1
                if index & mask >= spread:
                    beyond = int(np.int64(k)) if value != 0.0 and beyond < 0 else beyond
                    continue
                slot = factors.size + (index & mask)
            if slot < head.size:
                out.values[np.uint64(base + slot)] += value
            else:
                out.values[np.uint64(at)], out.indices[np.uint64(at)] = value, slot
                at += 1
        longest = at - base if at - base > longest else longest
        if sparse:
            out.starts[row + 1] = at
    return squares, longest, strangers, beyond


def pass_through(
    values: np.ndarray, indices: np.ndarray, starts: np.ndarray, factor: float, intercept: float, out: Rows
) -> tuple[float, int]:
    """What `arrange` does when no feature is known and all are within the spread, a lane at a time."""
    squares, longest = zeros(values), 0
    for row in range(starts.size - 1):
        start, stop = starts[row], starts[row + 1]
        out.values[start + row], out.indices[start + row], out.starts[row + 1] = intercept, 0, stop + row + 1
        for k in range(start, stop, LANES):
            prefetch(values, k + 2048)
            scaled = load_some(values, k, stop - k) * factor
            squares += scaled * scaled
            store(out.values, k + row + 1, scaled)
            store(out.indices, k + row + 1, load_some(indices, k, stop - k) + 1)
        longest = stop - start if stop - start > longest else longest
    return total(squares), longest + 1


@dataclass(frozen=True)
class SparseFeatures:
    """`known` are indices, the centred ones first. `factor[0]` is that of all others."""

    bits: int | None
    intercept: bool
    known: np.ndarray
    shift: np.ndarray
    factor: np.ndarray
    spread: int

    @classmethod
    def fit(cls, sample: Sequence[Sparse], settings: Learning, declared: int | None, unseen_rows: float) -> Self:
        """`unseen_rows` are those beyond the sample; infinite for a pipe."""
        for piece in sample:
            refuse_large(piece, piece.values, 1e100)
        rows, bits = sum(piece.size for piece in sample), sample[0].bits
        values = np.concatenate([piece.values for piece in sample], dtype=np.float64)
        indices = np.concatenate([piece.indices for piece in sample]).astype(np.intp)
        top = int(indices.max(initial=0))
        names, indices = np.unique(indices, return_inverse=True) if top > 2**18 else (np.arange(top + 1), indices)
        present, counts, sums, squares = (
            np.bincount(indices, weights, len(names)) for weights in (None, values != 0, values, values * values)
        )
        names, counts, sums, squares = (array[present > 0] for array in (names, counts, sums, squares))
        size = np.sqrt(squares / np.maximum(counts, 1))
        flag = np.isclose(size * counts, np.abs(sums), rtol=1e-9, atol=0)
        mean = sums / rows
        shift, factor = standardisation(mean, np.maximum(squares / rows - mean**2, 0), size * flag, settings.intercept)
        centred = (counts * 2 >= rows) & ~flag
        # Most features share one factor. Those far from it get their own, where there is evidence for that.
        rest = ~centred & (counts > 0)
        usual = float(np.exp(np.average(np.log(size[rest] + 1e-30), weights=counts[rest]))) if rest.any() else 1.0
        odd = rest & ((size > 4 * usual) | ((size < usual / 4) & (counts >= 8)))
        factor = np.where(centred, factor, 1 / np.where(odd, np.maximum(size, 1e-30), usual))
        if settings.scale == "none":
            shift, factor, usual, odd = shift * 0, np.ones_like(factor), 1.0, odd & False
        pipe = unseen_rows == np.inf
        closed = not pipe and len(names) <= _SMALL_VOCABULARY and (not unseen_rows or (counts == 1).sum() * 1000 < rows)
        order = np.concatenate([np.flatnonzero(centred), np.flatnonzero(~centred if bits and closed else odd)])
        if centred.all() and len(names) and not pipe and not declared:
            spread = 0
        elif bits:
            spread = min(2**bits, _SMALL_VOCABULARY if unseen_rows else 256) if closed else 2**bits
        elif declared:
            spread = declared + 1
        else:
            spread = (
                min(MOST_FEATURES, max(2 * top, 2**16) if pipe else top + (top // 16 + 16 if unseen_rows else 0)) + 1
            )
        return cls(bits, settings.intercept, names[order], shift[centred], np.append(1 / usual, factor[order]), spread)

    def survey(self, piece: Sparse, counts: Counter[Any]) -> None:
        """Note the largest index that is not known."""
        slots = self._slots
        unknown = piece.indices[(piece.indices >= slots.size) | (slots[np.minimum(piece.indices, slots.size - 1)] == 0)]
        if unknown.size:
            largest = max(int(unknown.max()), *counts, 0)
            counts.clear()
            counts[largest] = 1

    def extended(self, counts: Counter[Any], keep_slots: bool = False) -> Self:
        """With room for what a scan found."""
        if not counts or (self.bits and self.spread and keep_slots):
            return self
        return replace(self, spread=2**self.bits if self.bits else max(self.spread, max(counts) + 1))

    @property
    def sparse(self) -> bool:
        return self.spread > 0

    @property
    def slots(self) -> int:
        return self.factor.size + self.spread

    @property
    def width(self) -> int:
        return self.slots if self.sparse else padded(self.slots)

    @cached_property
    def _slots(self) -> np.ndarray:
        slots = np.zeros(int(self.known.max(initial=0)) + 1, np.int32)
        slots[self.known] = np.arange(1, self.known.size + 1)
        return slots

    @cached_property
    def _head(self) -> np.ndarray:
        head = np.append(float(self.intercept), -self.shift * self.factor[1 : 1 + self.shift.size])
        return head if self.sparse else np.pad(head, (0, self.width - head.size))

    def label_place(self, piece: Sparse) -> Place | None:
        return None if piece.target is None else (piece.target, 0)

    def encode(self, piece: Sparse, labels: np.ndarray, dtype: np.dtype, may_grow: bool, learning: bool) -> Rows:
        if piece.bits != self.bits:
            kinds = [f"names hashed to {bits} bits" if bits else "plain indices" for bits in (piece.bits, self.bits)]
            raise AdogpError(f"{piece.origin.name} has {kinds[0]}, but the training data has {kinds[1]}.")
        room = piece.size * self._head.size + (piece.values.size if self.sparse else 0)
        out = Rows(
            aligned(room + LANES, dtype, zeroed=False), labels, 0, importance=piece.importance, offsets=piece.offsets
        )
        if self.sparse:
            out = out._replace(indices=np.empty(room + LANES, np.uint32), starts=np.zeros(piece.size + 1, np.int64))
        mask = self.spread - 1 if self.bits and self.spread else -1
        entries, strangers, beyond = (piece.values, piece.indices, piece.starts), piece.values.size, -1
        if not self.known.size and piece.indices.max(initial=0) < self.spread:
            squares, longest = link(pass_through)(*entries, self.factor[0], self._head[0], out)
        else:
            squares, longest, strangers, beyond = link(arrange)(
                *entries, self._slots, self.factor, self._head, self.spread, mask, out
            )
        if not squares < 1e24:
            slots = np.where(piece.indices < self._slots.size, self._slots.take(piece.indices, mode="clip"), 0)
            refuse_large(piece, piece.values * self.factor[slots], 1e12)
        if learning and beyond >= 0:
            raise Outgrown(
                f"{_where(piece, beyond)}: the model has no room for the feature {piece.indices[beyond]}. "
                "Declare the largest index with --features."
            )
        if may_grow and self.bits and self.spread < 2**self.bits and strangers > 16 + piece.values.size / 100:
            raise Outgrown("the input has many more features than its sample.")
        used = out.starts[-1] if self.sparse else room
        return out._replace(values=out.values[:used], indices=out.indices[:used], longest=longest)


def _where(piece: Sparse, entry: int) -> str:
    return piece.origin.where(int(np.searchsorted(piece.starts, entry, "right")) - 1)


def refuse_large(piece: Sparse, values: np.ndarray, limit: float) -> None:
    if (large := ~(np.abs(values, dtype=np.float64) <= limit)).any():
        entry = int(np.argmax(large))
        raise AdogpError(f"{_where(piece, entry)}: {too_large(piece.values[entry])}.")
