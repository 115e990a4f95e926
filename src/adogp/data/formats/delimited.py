"""CSV and its relatives."""

import csv
from dataclasses import dataclass

import numpy as np

from adogp.compiled.linking import link
from adogp.data.formats.scanning import (
    NEWLINE,
    QUOTE,
    SPACE,
    Malformed,
    byte,
    collect_words,
    count_of,
    is_blank,
    scan_number,
)
from adogp.data.pieces import Origin, Table
from adogp.errors import QuotedBreak

_FINE, _RAGGED, _UNCLOSED, _BREAK = range(4)


def closing_quote(text: np.ndarray, opening: int) -> tuple[int, bool]:
    """Where a quoted cell's quote closes (the text's length if it does not), and whether it holds a line break."""
    at, broken = opening + 1, False
    while at < text.size:
        if byte(text, at) == QUOTE:
            if at + 1 == text.size or byte(text, at + 1) != QUOTE:
                break
            at += 1
        broken |= byte(text, at) == NEWLINE
        at += 1
    return at, broken


def split_cells(
    text: np.ndarray, separator: int, mark: int, breaks: bool, numbers: np.ndarray, lines: np.ndarray, words: np.ndarray
) -> tuple[int, int, int, int]:
    """Fill `numbers`, the rows' first bytes `lines`, and `words`. Returns (status, rows, words or cells, byte)."""
    rows = count = at = 0
    columns = numbers.shape[1]
    while at < text.size:
        line, column, filled = at, 0, 0
        while True:
            value, end = scan_number(text, at, mark)
            start, after = at, end
            if end == start or (byte(text, end) != separator and byte(text, end) != NEWLINE):
                # Anything but a bare number: find the cell's ends, trim it, and try again.
                while byte(text, start) == SPACE or (is_blank(byte(text, start)) and byte(text, start) != separator):
                    start += 1
                after, closed, broken = start, -1, False
                if byte(text, start) == QUOTE:
                    closed, broken = closing_quote(text, start)
                    after = closed
                    if broken and not breaks:
                        return _BREAK, rows, 0, start
                    if closed == text.size:
                        return _UNCLOSED, rows, 0, start
                while byte(text, after) != separator and byte(text, after) != NEWLINE:
                    after += 1
                end = after
                while end > start and is_blank(byte(text, end - 1)):
                    end -= 1
                if closed >= 0 and end == closed + 1:
                    start, end = start + 1, closed
                elif broken:
                    return _UNCLOSED, rows, 0, start
                value, stop = scan_number(text, start, mark)
                if stop != end and column < columns:
                    value = np.nan
                    words[count, 0], words[count, 1], words[count, 2], words[count, 3] = (rows, column, start, end)
                    count += 1
            if column < columns:
                numbers[np.uint64(rows), np.uint64(column)] = value
            column += 1
            filled = column if end > start else filled
            at = after + 1
            if byte(text, after) == NEWLINE:
                break
        if filled:
            if column < columns or filled > columns:
                return _RAGGED, rows, column, line
            lines[rows] = line
            rows += 1
    return _FINE, rows, count, at


def last_row_end(text: np.ndarray, separator: int) -> tuple[int, bool]:
    """Where the last whole row ends, and whether a quoted cell before it holds a line break."""
    end, at, fresh, any_broken = 0, 0, True, False
    while at < text.size:
        character = byte(text, at)
        if fresh and character == QUOTE:
            at, broken = closing_quote(text, at)
            any_broken |= broken
        end = at + 1 if character == NEWLINE else end
        fresh = character == NEWLINE or character == separator or (fresh and is_blank(character))
        at += 1
    return end, any_broken


@dataclass(frozen=True)
class Delimited:
    separator: str
    columns: int
    names: tuple[str, ...] | None
    decimal: str | None

    def parse(self, text: np.ndarray, origin: Origin, breaks: bool) -> tuple[Table, np.ndarray]:
        most = min(count_of(NEWLINE, text), text.size // self.columns) + 1
        numbers, lines = np.empty((most, self.columns)), np.empty(most, np.int32)
        words = np.empty((min(numbers.size, text.size), 4), np.int32)
        mark = "," if self.decimal == "comma" else "."
        status, rows, count, at = link(split_cells)(
            text, ord(self.separator), -1 if mark == self.separator else ord(mark), breaks, numbers, lines, words
        )
        if status == _BREAK:
            raise QuotedBreak(f"{origin.name} has line breaks inside cells.")
        if status == _UNCLOSED:
            raise Malformed(at, "a quote is opened and its cell never ends")
        if status == _RAGGED:
            raise Malformed(at, f"expected {self.columns} cells, found {count}")
        found = collect_words(text, words[:count], rows, self.columns)
        return Table(origin, numbers[:rows], found, self.names, decimal=self.decimal), lines[:rows]

    def whole_rows(self, data: bytes) -> tuple[int, bool]:
        if QUOTE not in data:
            return data.rfind(NEWLINE) + 1, False
        return link(last_row_end)(np.frombuffer(data, np.uint8), ord(self.separator))

    def cell(self, row: str, column: int) -> str:
        return next(split_rows(row, self.separator))[column].strip()


def split_rows(text: str, separator: str) -> "csv._reader":  # type: ignore[name-defined]
    """Python's own reading of a little text."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = (line.replace("\r", "") + "\n" for line in text.split("\n"))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)
