"""The one way to compile a hot loop: cached on disk where that can be written, and never slow in silence."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import event
from numba.extending import register_jitable

log = logging.getLogger(__name__)
Function = TypeVar("Function", bound=Callable[..., Any])
# Counting references to arrays can more than double the time of a loop that needs none.
_WITHOUT_ALLOCATION: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}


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


def compiled(function: Function, **options: Any) -> Function:
    """Compile `function` on its first call, with numba's `options`."""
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
    register_jitable(forceinline=True, **_WITHOUT_ALLOCATION)(function)
    return function
