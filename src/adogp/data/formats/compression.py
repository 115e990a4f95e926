"""Compressed files, known by their first bytes."""

import bz2
import lzma
import sys
from io import BufferedReader
from typing import Any

from isal import igzip, isal_zlib

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_OPENERS: dict[bytes, Any] = {
    b"\x1f\x8b": igzip.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\x50\x2a\x4d\x18": zstd.open,  # as pzstd writes it
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
}
DAMAGE: Any = (OSError, EOFError, isal_zlib.error, lzma.LZMAError, zstd.ZstdError)
"""What a decompressor raises."""


def decompressed(file: BufferedReader) -> Any:
    """A reader of what `file` holds; `file` itself if it is not compressed."""
    start = file.peek(6)
    return next((opener(file) for magic, opener in _OPENERS.items() if start.startswith(magic)), file)
