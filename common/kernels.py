"""The one way to compile a hot loop: cached on disk where that can be written, and never slow in silence."""

import logging
import zlib
from collections.abc import Callable, Iterator, Mapping
from enum import EnumType
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.core import event
from numba.extending import register_jitable
from numpy.typing import NDArray

log = logging.getLogger(__name__)
Function = TypeVar("Function", bound=Callable[..., Any])
Flags, Floats, Ints = NDArray[np.bool_], NDArray[np.float64], NDArray[np.int64]
# Counting references to arrays can more than double the time of a loop that needs none.
_WITHOUT_ALLOCATION: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_HELPERS: set[Callable[..., Any]] = set()


class _CompileNotice(event.Listener):
    """Says once why a run is slow. Loading from the cache sends no event."""

    def __init__(self) -> None:
        self.cached: dict[Callable[..., Any], bool] = {}
        self.said = False

    def on_start(self, event: event.Event) -> None:
        data: Any = event.data
        cached = self.cached.get(data["dispatcher"].py_func)
        if self.said or cached is None:
            return
        self.said = True
        if cached:
            log.info("compiling the inner loops, once: this takes some seconds")
        else:
            log.warning(
                "compiling the inner loops, which takes some seconds on every run, since no cache folder "
                "can be written; set NUMBA_CACHE_DIR to one that can"
            )

    def on_end(self, event: event.Event) -> None:
        """Nothing to say."""


_NOTICE = _CompileNotice()
event.register("numba:compile", _NOTICE)


def _borrowed(names: Mapping[str, Any], seen: set[str]) -> Iterator[object]:
    """What compiled code can take in from other files: their helpers, and numbers."""
    for value in names.values():
        if isinstance(value, int | float):
            yield value
        elif isinstance(value, EnumType):
            yield list(value)
        elif isinstance(value, FunctionType) and value in _HELPERS and value.__module__ not in seen:
            seen.add(value.__module__)
            yield zlib.crc32(Path(value.__code__.co_filename).read_bytes())
            yield from _borrowed(value.__globals__, seen)


def compiled(function: Function, **options: Any) -> Function:
    """Compile `function` on its first call, with numba's `options`."""
    # numba's cache notices a change to the function's own file alone, and files its code under this name.
    borrowed = repr(list(_borrowed(function.__globals__, {function.__module__})))
    function.__qualname__ += f"_{zlib.crc32(borrowed.encode()):08x}"
    try:
        dispatcher, _NOTICE.cached[function] = njit(cache=True, **options)(function), True
    except RuntimeError:  # neither the installation nor the user's cache folder can be written
        dispatcher, _NOTICE.cached[function] = njit(**options)(function), False
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile a function that allocates nothing."""
    return compiled(function, **_WITHOUT_ALLOCATION)


def helper(function: Function) -> Function:
    """Let compiled functions call one that allocates nothing. It is compiled into each of them."""
    _HELPERS.add(function)
    register_jitable(forceinline=True, **_WITHOUT_ALLOCATION)(function)
    return function
