"""What a user should hear about an input that was learned without an error."""

from collections.abc import Iterator, Sequence

import numpy as np

from adogp.data.encoding.labels import Census
from adogp.data.encoding.naming import has_row_index
from adogp.data.encoding.schema import Schema
from adogp.data.encoding.tables import TableFeatures
from adogp.data.pieces import Piece, Table
from adogp.settings import Columns, Learning


def advice(schema: Schema, sample: Sequence[Piece], columns: Columns, settings: Learning) -> Iterator[str]:
    keys = schema.labels.keys
    if keys and not settings.shuffle and _is_sorted(schema, sample):
        yield (
            "the rows come in long runs of one class. That flatters the progressive loss, and biases the model to "
            "the last rows; unless their order matters, use --shuffle."
        )
    if keys and not columns.classes:
        yield from _merged_classes(schema, sample)
        if len(keys) > 10 and settings.model is None and not any(isinstance(key, str) for key in keys):
            yield f"the label's {len(keys)} numbers were taken as classes; --model linear takes them as amounts."
    tables = [piece for piece in sample if isinstance(piece, Table)]
    if isinstance(schema.features, TableFeatures) and tables:
        yield from _unused_columns(schema.features, tables)


def _is_sorted(schema: Schema, sample: Sequence[Piece]) -> bool:
    runs = [schema.labels.encode(*schema.required_label(piece), schema.missing, False) for piece in sample]
    labels = np.concatenate(runs).astype(int)
    shares = np.bincount(labels - labels.min()) / labels.size
    # How often the class would change from one row to the next in a random order.
    chance = 1 - shares @ shares if shares.size > 1 else schema.labels.guessing_loss / 2
    limit = float(chance) * labels.size / 4
    return limit > 25 and int(np.count_nonzero(np.diff(labels))) < limit


def _merged_classes(schema: Schema, sample: Sequence[Piece]) -> Iterator[str]:
    census = Census()
    for table, column in map(schema.required_label, sample):
        if column in table.words:
            census.add(table, column, schema.missing)
    if census.merged:
        first, second = next(iter(census.merged.items()))
        yield f'labels such as "{first}" and "{second}" were taken as one class; --classes can keep them apart.'


def _unused_columns(features: TableFeatures, tables: list[Table]) -> Iterator[str]:
    for position in features.identifiers:
        title = tables[0].title(features.positions(tables[0])[position] or 0)
        if any(column.position == position for column in features.categorical):
            yield f"{title} has another word in every row of the sample. If it is an identifier, --ignore it."
        else:
            yield f"{title} was left out, since it has another word in every row; --categorical keeps it."
    for table in tables:
        used = {*features.positions(table), (features.label_place(table) or (table, None))[1]}
        if extra := [k for k in range(has_row_index(table), len(table.names or ())) if k not in used]:
            yield f"{table.origin.name}, {table.title(extra[0])} was left out, since the other data has no such column."
            break
