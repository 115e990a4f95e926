"""Compile plain Python functions together, with exchangeable parts, and cache the result on disk.

numba's cache misses edits to a callee in another file, and gives up on functions passed as arguments. So
kernels are written as plain functions that refer to placeholders by name. `link` copies a kernel and all that
it calls, fills in the placeholders, and names the copy after a digest of all that code.
"""

import hashlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CellType, CodeType, FunctionType
from typing import Any

import numba
import numpy as np

from adogp.compiled.caching import cached

PART: Any = object()
"""The value of a module-level name that `link` fills in."""

# No flag here assumes away NaN or infinity.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
    "no_cfunc_wrapper": True,
}
_LANES_SOURCE = Path(__file__).with_name("lanes.py").read_bytes()


@cache
def link(kernel: Any, **parts: Any) -> Callable[..., Any]:
    """`kernel` as machine code, compiled on its first call unless the disk cache has it."""
    digest = hashlib.sha256(_LANES_SOURCE + repr(sorted(_OPTIONS["fastmath"])).encode())
    copies: dict[FunctionType, Any] = {}

    def copy(value: Any, outermost: bool = False) -> Any:
        value = getattr(value, "py_func", value)
        if not isinstance(value, FunctionType):
            digest.update(_describe(value))
            return value
        if value not in copies:
            copies[value] = None  # an attribute may share its name with the function that reads it
            scope = dict(value.__globals__)
            if not scope.get("__name__", "").startswith("adogp."):
                scope["__name__"] = "adogp"  # loading from the cache imports this, and a user's file has no such name
            for code in _code_objects(value.__code__):
                constants = [c for c in code.co_consts if not isinstance(c, CodeType)]
                digest.update(code.co_code + repr((constants, code.co_names, value.__defaults__)).encode())
                for name in filter(value.__globals__.__contains__, code.co_names):
                    found = value.__globals__[name]
                    scope[name] = copy(parts.get(name) if found is PART else found)
            cells = tuple(CellType(copy(cell.cell_contents)) for cell in value.__closure__ or ())
            function = FunctionType(value.__code__, scope, value.__name__, value.__defaults__, cells)
            function.__qualname__ = f"{value.__name__}_{digest.hexdigest()[:16]}"
            copies[value] = _entry(function) if outermost else _inner(function)
        return copies[value]

    return copy(kernel, outermost=True)


def _options(function: FunctionType) -> dict[str, Any]:
    """Our kernels allocate nothing, so they do without reference counts. A user's function may use NumPy freely."""
    return _OPTIONS | {"_nrt": not (function.__module__ or "").startswith("adogp.")}


def _inner(function: FunctionType) -> Any:
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_options(function))(function)


def _entry(function: FunctionType) -> Any:
    return cached(lambda cache: numba.njit(cache=cache, nogil=True, **_options(function))(function))


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


def _describe(value: Any) -> bytes:
    """What the compiler would freeze into the machine code."""
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, int | float | str | tuple | np.generic | type):
        return repr((value, getattr(value, "_fields", None))).encode()
    return b""
