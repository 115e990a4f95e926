"""polars and pandas frames, and Parquet files."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from adogp.data.cells import NOT_A_CELL
from adogp.data.formats.arrays import Rowwise, check_shapes, table_of_columns
from adogp.data.pieces import Numbered, Origin, Parsed, Part, Span, Table, Words, rows_per_chunk
from adogp.errors import AdogpError, explained


def from_pandas(frame: Any) -> pl.DataFrame:
    """The same columns in polars, without needing pyarrow."""
    columns = []
    for k in range(frame.shape[1]):
        column = frame.iloc[:, k]
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiubMm":
            values = column.to_numpy()
        elif column.dtype.kind in "fiu":
            values = column.to_numpy(np.float64, na_value=np.nan)
        else:
            codes, texts = column.factorize()
            values = pl.Series([*map(str, texts), None], dtype=pl.String).gather(codes)
        columns.append(pl.Series(str(frame.columns[k]), values))
    with explained("cannot read the frame", pl.exceptions.PolarsError):
        return pl.DataFrame(columns)


def table_of_frame(origin: Origin, frame: pl.DataFrame) -> Table:
    names = tuple(frame.columns)
    if all(kind.is_float() or kind.is_integer() for kind in frame.dtypes):
        single = all(kind == pl.Float32 for kind in frame.dtypes)
        return Table(origin, np.ascontiguousarray(frame.to_numpy(), np.float32 if single else np.float64), names=names)
    return table_of_columns(origin, [_column(origin, series) for series in frame], names)


def _column(origin: Origin, series: pl.Series) -> np.ndarray | Words:
    if series.dtype.is_numeric() or series.dtype == pl.Null:
        return series.cast(pl.Float64).to_numpy()
    if series.dtype == pl.Duration:
        return series.dt.total_microseconds().cast(pl.Float64).to_numpy() / 1e6
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary):
        return Words(np.ones(len(series), np.int32), [NOT_A_CELL])
    text = series.cast(pl.String)
    texts = text.drop_nulls().unique(maintain_order=True)
    codes = (text.cast(pl.Enum(texts)).to_physical().cast(pl.Int32) + 1).fill_null(0)
    return Words(codes.to_numpy(), [word.strip() for word in texts])


class Frame(Rowwise):
    def __init__(self, name: str, frame: pl.DataFrame, labels: Any) -> None:
        check_shapes(name, frame.shape, None if labels is None else labels.shape)
        super().__init__(name, frame.height, 8 * frame.width, labels)
        self._frame = frame

    def features(self, origin: Origin, spans: Sequence[Span]) -> Table:
        return table_of_frame(origin, pl.concat([self._frame[low:high] for low, high in spans]))


class Parquet(Part):
    """Read by one rank: row groups are too large to be claimed, and too dear to be decoded by everybody."""

    seekable = False
    path: str

    def __init__(self, path: str) -> None:
        self.name = self.path = path
        with explained(f"cannot read {path}", pl.exceptions.PolarsError):
            self._scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            self._scan = self._scan.drop(pl.selectors.starts_with("__index_level_"))  # pandas' row index
            self.rows = self._scan.select(pl.len()).collect().item()
            self.chunk_rows = rows_per_chunk(8 * len(self._scan.collect_schema()))
        if not self.rows:
            raise AdogpError(f"{path} has no rows.")

    def stream(self, wanted: Callable[[int], int]) -> Iterator[Parsed]:
        window = 32 * self.chunk_rows
        with explained(f"cannot read {self.name}", pl.exceptions.PolarsError, pl.exceptions.PanicException):
            for start in range(0, self.rows, window):
                frame, low = self._scan.slice(start, window).collect(), 0
                while low < frame.height:
                    high = min(frame.height, low + wanted(self.chunk_rows))
                    yield Parsed(table_of_frame(Numbered(self.name, [(start + low, start + high)]), frame[low:high]))
                    low = high
