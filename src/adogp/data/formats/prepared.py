"""The file that `adogp data prepare` writes: rows that are parsed, but not yet scaled. See docs/formats.md."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from adogp.data.formats.arrays import Rowwise, gather, sparse_of
from adogp.data.pieces import Origin, Piece, Span, Table, Words
from adogp.errors import AdogpError

MARK = "adogp_prepared"
VERSION = 1


class Prepared(Rowwise):
    def __init__(self, path: str, file: Any) -> None:
        if file.attrs[MARK] > VERSION:
            raise AdogpError(f"{path} was prepared by a later adogp, in format {file.attrs[MARK]}. Upgrade adogp.")
        self._about = about = json.loads(file["about"][()])
        self._arrays = {name: file[name] for name in file}
        self.path = path
        cells = self._arrays["values" if about["sparse"] else "numbers"].size
        super().__init__(path, about["rows"], (8 if about["sparse"] else 4) * cells / about["rows"], None)

    def features(self, origin: Origin, spans: Sequence[Span]) -> Piece:
        about, arrays = self._about, self._arrays
        table = self._table(origin, gather(arrays["numbers"], spans))
        if not about["sparse"]:
            if "target" in arrays:
                table.target = self._table(origin, gather(arrays["target"], spans), "target_words")
            return table
        piece = sparse_of(origin, arrays["values"], arrays["indices"], arrays["starts"], spans, about["bits"])
        piece.target = table
        for name in ("importance", "offsets"):
            if name in arrays:
                setattr(piece, name, gather(arrays[name], spans))
        return piece

    def _table(self, origin: Origin, numbers: np.ndarray, vocabulary: str = "words") -> Table:
        about, words = self._about, {}
        for key, texts in about[vocabulary].items():
            codes: np.ndarray = numbers[:, int(key)].astype(np.int32)
            numbers[:, int(key)] = np.nan
            if len(texts) > 256:  # or each chunk would look up every word of the file
                present, codes = np.unique(np.append(codes, 0), return_inverse=True)
                codes, texts = codes[:-1].astype(np.int32), [texts[code - 1] for code in present[1:]]
            words[int(key)] = Words(codes, texts)
        names = tuple(about["names"]) if about["names"] and vocabulary == "words" else None
        return Table(origin, numbers, words, names, hints=about["hints"])
