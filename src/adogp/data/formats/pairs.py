"""What LIBSVM and Vowpal Wabbit text share: one row a line, made of index and value pairs."""

from adogp.data.formats.scanning import NEWLINE


class PairFormat:
    def whole_rows(self, data: bytes) -> tuple[int, bool]:
        return data.rfind(NEWLINE) + 1, False

    def cell(self, row: str, column: int) -> str:
        """The label."""
        return row.partition("|")[0].partition("#")[0].split()[0]
