"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from adogp.errors import AdogpError, explained


@contextmanager
def replacing(path: str | Path, overwrite: bool = True) -> Iterator[Path]:
    """A path to write to, which becomes `path` once all went well."""
    if path == "-":
        raise AdogpError("--out needs the name of a file.")
    path = Path(path)
    if path.is_dir():
        raise AdogpError(f"cannot write {path}: it is a folder.")
    with explained(f"cannot write {path}"):
        if path.exists() and not path.is_file():
            yield path  # a pipe or a terminal
            return
        if path.exists() and not overwrite:
            raise AdogpError(f"{path} exists. Choose another --out, or pass --overwrite.")
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{os.getpid()}.{path.name}")
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
