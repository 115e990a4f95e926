"""What each column of a table is, and the numbers in it."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from adogp.data import cells
from adogp.data.pieces import Table
from adogp.errors import AdogpError

Place = tuple[Table, int]
"""One column of one piece."""
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?(\D{1,8})")


@dataclass
class Column:
    """A feature. It holds categories if `categories` is set, dates if `date_format` is, and otherwise numbers."""

    position: int
    date_format: str | None = None
    categories: list[str] | None = field(default=None, repr=False)


def number_text(value: float) -> str:
    return str(int(value)) if abs(value) < 1e15 and value == int(value) else repr(float(value))


def first_row(table: Table, column: int, code: int) -> int:
    return int(np.argmax(table.words[column].codes == code))


def word_counts(places: Sequence[Place], missing: Collection[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for table, column in places:
        if column in table.words:
            codes, texts = table.words[column]
            for text, count in zip(texts, np.bincount(codes, minlength=len(texts) + 1)[1:].tolist(), strict=True):
                if count and not cells.is_missing(text, missing):
                    counts[text] += count
    return counts


def has_words(table: Table, column: int, missing: Collection[str]) -> bool:
    """Whether any cell is neither missing nor a number."""
    texts = (text for text in word_counts([(table, column)], missing) if text.casefold() not in cells.MISSING_NUMBER)
    return any(cells.read_number(text, table.decimal or "point") is None for text in texts)


def is_identifier(places: Sequence[Place]) -> bool:
    """Whether there are many rows, and no two have the same word."""
    rows = sum(table.size for table, _ in places)
    words = [table.words[column].texts for table, column in places if column in table.words]
    return 1000 <= rows <= sum(map(len, words)) and len(word_counts(places, ())) == rows


def infer_column(position: int, places: Sequence[Place], missing: Collection[str], date_format: str | None) -> Column:
    """Numbers, dates or categories. A few stray words among numbers are errors, which encoding reports."""
    words = word_counts(places, missing)
    if not words:
        return Column(position)
    table, column = places[0]
    if cells.NOT_A_CELL in words:
        raise AdogpError(f"{table.where(0, column)}: expected numbers or text. Drop the column with --ignore.")
    plain = np.concatenate([table.numbers[:, column] for table, column in places])
    plain = plain[~np.isnan(plain)]
    common = dict(words.most_common(2000))
    formatted = {text for text in common if cells.read_number(text, table.decimal or "point") is not None}
    others = {t: n for t, n in common.items() if t not in formatted and t.casefold() not in cells.MISSING_NUMBER}
    other_cells = sum(others.values())
    # Where there are too many words to look at, the commonest stand for the rest.
    number_cells = plain.size * sum(common.values()) / words.total() + sum(common[text] for text in formatted)
    if not others:
        return Column(position) if number_cells else Column(position, categories=[])
    if forms := _date_formats(others, date_format):
        if len(forms) > 1 and any(cells.read_date(t, forms[0]) != cells.read_date(t, forms[1]) for t in others):
            raise AdogpError(
                f'{table.where(0, column)}: dates such as "{next(iter(others))}" may have the day or the month '
                f"first. Say which: --date-format {forms[0]} or --date-format {forms[1]}."
            )
        return Column(position, date_format=forms[0])
    many_values = len(np.unique(plain[:1000])) + len(formatted) > 20
    # So are many different amounts with a unit behind them: as categories they would silently teach nothing.
    units = {found[1] if (found := _WITH_UNIT.fullmatch(text)) else None for text in others}
    if len(others) > 20 and len(units) <= 2 and None not in units:
        return Column(position)
    stray = (
        other_cells < 0.05 * number_cells
        or (other_cells == 1 and number_cells > 1)
        or (many_values and len(others) <= 3)
    )
    return Column(position) if stray else Column(position, categories=[])


def _date_formats(words: dict[str, int], given: str | None) -> list[str]:
    """The forms that fit most of the words, if there are any."""
    candidates = dict.fromkeys(form for text in list(words)[:5] for form in cells.date_formats(text, given))
    fits = {form: sum(cells.read_date(text, form) is not None for text in words) for form in candidates}
    best = max(fits.values(), default=0)
    return [form for form in fits if fits[form] == best] if best * 2 > len(words) else []


def column_numbers(table: Table, column: int, date_format: str | None, missing: Collection[str]) -> np.ndarray:
    """A column of numbers or dates, with NaN for what is missing."""
    if column not in table.words:
        return table.numbers[:, column]
    codes, texts = table.words[column]
    values = np.full(len(texts) + 1, np.nan)
    for code, text in enumerate(texts, 1):
        if cells.is_missing(text, missing) or text.casefold() in cells.MISSING_NUMBER:
            continue
        try:
            if date_format:
                value = cells.read_date(text, date_format)
                value = cells.read_date(text, "iso") if value is None else value
            else:
                value = cells.read_number(text, table.decimal)
            cause = (
                f'expected a {"date" if date_format else "number"}, found "{text[:60]}". If that is no mistake, '
                "see --missing, --categorical and --header"
            )
        except cells.Ambiguous as error:
            value, cause = None, str(error)
        if value is None and (codes == code).any():
            raise AdogpError(f"{table.where(first_row(table, column, code), column)}: {cause}.")
        values[code] = math.nan if value is None else value
    return np.where(codes > 0, values[codes], table.numbers[:, column])


def column_categories(table: Table, column: int, missing: Collection[str]) -> tuple[np.ndarray, list[str]]:
    """Each row's index into a list of categories. The first, "", is that of missing cells."""
    codes, texts = table.words.get(column, (np.zeros(table.size, np.int32), ()))
    categories = ["", *("" if cells.is_missing(text, missing) else text.strip() for text in texts)]
    numbers = table.numbers[:, column]
    if (plain := ~np.isnan(numbers)).any():
        values, inverse = np.unique(numbers[plain], return_inverse=True)
        codes = codes.copy()
        codes[plain] = inverse + len(categories)
        categories += map(number_text, values.tolist())
    return codes, categories


def too_large(value: float) -> str:
    if math.isnan(value):
        return "the value is not a number"
    return "the value is infinite" if math.isinf(value) else f"the value {value:.3g} is too large to learn from"
