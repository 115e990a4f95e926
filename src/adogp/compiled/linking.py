"""Compile plain Python functions together, with exchangeable parts, and cache the result on disk.

numba's cache misses edits to a callee in another file, and gives up on functions passed as arguments. So
kernels are written as plain functions that refer to placeholders by name. `link` copies a kernel and all that
it calls, fills in the placeholders, and names the copy after a digest of all that code.
"""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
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
_SETUP = Path(__file__).with_name("lanes.py").read_bytes() + repr(sorted(_OPTIONS["fastmath"])).encode()


_linked: dict[Any, Callable[..., Any]] = {}


def link(kernel: Any, **parts: Any) -> Callable[..., Any]:
    """`kernel` as machine code, compiled on its first call unless the disk cache has it."""
    # What a user's function reads may have changed since the last call.
    key = (*parts, *(code_digest(part) if _may_change(part) else part for part in (kernel, *parts.values())))
    if key not in _linked:
        _linked[key] = _copied(kernel, parts)
    return _linked[key]


def code_digest(function: Any, parts: Mapping[str, Any] | None = None, ours: bool = True) -> str:
    """Of a function, with all that it calls and every constant that it reads. Without `ours`, of users' code alone."""
    digest, seen, waiting = hashlib.sha256(_SETUP * ours), set(), [function]
    while waiting:
        value = waiting.pop()
        value = getattr(value, "py_func", value)
        if isinstance(value, partial):
            waiting += [value.func, value.args, value.keywords]
        elif not isinstance(value, FunctionType):
            digest.update(_describe(value))
        elif value not in seen:
            seen.add(value)
            waiting += [cell.cell_contents for cell in value.__closure__ or ()]
            for code in _code_objects(value.__code__) if ours or not _is_ours(value) else ():
                constants = [c for c in code.co_consts if not isinstance(c, CodeType)]
                digest.update(code.co_code + repr((constants, code.co_names, value.__defaults__)).encode())
                waiting += _with_attributes(list(_globals(value, code, parts or {}).values()), code.co_names)
    return digest.hexdigest()[:16]


def _copied(kernel: Any, parts: Mapping[str, Any]) -> Callable[..., Any]:
    digest, copies = code_digest(kernel, parts), dict[FunctionType, Any]()

    def rebound(original: FunctionType) -> FunctionType:
        scope = dict(original.__globals__)
        if not _is_ours(original):
            scope["__name__"] = "adogp"  # loading from the cache imports this, and a user's file has no such name
        cells = tuple(CellType(inner(cell.cell_contents)) for cell in original.__closure__ or ())
        function = FunctionType(original.__code__, scope, original.__name__, original.__defaults__, cells)
        function.__qualname__ = f"{original.__name__}_{digest}"
        return function

    def fill_in(function: FunctionType, original: FunctionType) -> None:
        for code in _code_objects(original.__code__):
            function.__globals__.update((name, inner(found)) for name, found in _globals(original, code, parts).items())

    def inner(value: Any) -> Any:
        value = getattr(value, "py_func", value)
        if not isinstance(value, FunctionType):
            return value
        if value not in copies:
            copies[value] = None  # an attribute may share its name with the function that reads it
            fill_in(function := rebound(value), value)
            copies[value] = numba.njit(forceinline=True, no_cpython_wrapper=True, **_options(function))(function)
        return copies[value]

    kernel = getattr(kernel, "py_func", kernel)
    entry = rebound(kernel)
    return cached(
        lambda cache: numba.njit(cache=cache, nogil=True, **_options(entry))(entry), partial(fill_in, entry, kernel)
    )


def _globals(function: FunctionType, code: CodeType, parts: Mapping[str, Any]) -> dict[str, Any]:
    scope = function.__globals__
    return {name: parts.get(name) if scope[name] is PART else scope[name] for name in code.co_names if name in scope}


def _with_attributes(values: list[Any], names: tuple[str, ...]) -> list[Any]:
    """And what code with these names can reach through the modules among them, as in `package.config.LEVEL`."""
    modules: set[Any] = {np, math}
    for value in values:  # which grows
        if isinstance(value, ModuleType) and value not in modules:
            modules.add(value)
            values += [vars(value)[name] for name in names if name in vars(value)]
    return values


def _is_ours(function: Any) -> bool:
    return (function.__module__ or "").startswith("adogp.")


def _may_change(part: Any) -> bool:
    return callable(part) and not (isinstance(part, FunctionType) and _is_ours(part) and not part.__closure__)


def _options(function: FunctionType) -> dict[str, Any]:
    """Our kernels allocate nothing, so they do without reference counts. A user's function may use NumPy freely."""
    return _OPTIONS | {"_nrt": not _is_ours(function)}


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


def _describe(value: Any) -> bytes:
    """What the compiler would freeze into the machine code."""
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, int | float | str | tuple | list | dict | np.generic | type | None):
        return repr((value, getattr(value, "_fields", None))).encode()
    return b""
