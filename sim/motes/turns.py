"""Whose turn it is: a compiled loop that ticks the motes in the order of the times that they asked for.

Nineteen ticks in twenty concern nobody but the mote, such as those of a slot in which it listens in vain. So
the motes' wake-ups are not SimPy events. Before each event, the loop ticks every mote that is due by then,
and returns to Python only when a tick raises a flag. Motes that are due at an event's microsecond go first.

The next mote is found by a tournament tree. Leaf `n + i` holds mote `i`'s key, which is its wake time above
its index, and each inner place holds the lesser of its two children. Place 1 is then the earliest of all.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64
from numba.extending import intrinsic
from simpy import Environment

from ...common.kernels import Function, Ints, compiled
from ..core.addresses import NodeIndex
from .isolation import NOW_US, RUNNING

_FLAG_BITS = 8  # as in tagloom-mote.h
_FLAGS = (1 << _FLAG_BITS) - 1
_INDEX_BITS = 12  # derived: room for MAX_MOTES, which leaves the times 71 years
_INDEX = (1 << _INDEX_BITS) - 1
_NEVER_US = np.iinfo(np.int64).max >> _INDEX_BITS


class MoteEnvironment(Environment):
    """SimPy's clock and events, with the motes' ticks in between."""

    def __init__(self, motes: int, whereabouts: memoryview) -> None:
        super().__init__()
        self._tree = np.full(2 * motes, _NEVER_US << _INDEX_BITS)
        self._functions = np.zeros(motes, np.int64)
        self._whereabouts = np.frombuffer(whereabouts, np.int64)
        self._keys = self._tree.data  # quicker than the array, from Python
        self.on_flags: Callable[[NodeIndex, int], None] = lambda index, flags: None
        """Called after a tick that raised any of the image's flags."""

    def switch_on(self, index: NodeIndex, tick_address: int) -> None:
        """Give a mote its first turn now. `tick_address` is that of its `tagloom_mote_tick`."""
        self._functions[index] = tick_address
        self.wake(index)

    def switch_off(self, index: NodeIndex) -> None:
        _book(self._tree, index, _NEVER_US)

    def wake(self, index: NodeIndex) -> None:
        """Bring a live mote's turn forward to this microsecond, before the next event."""
        keys, key = self._keys, int(self._now) << _INDEX_BITS | index
        place = len(keys) // 2 + index
        while place and keys[place] > key:
            keys[place] = key
            place >>= 1

    def step(self) -> None:
        """Tick motes up to the next event, and then process it. The first tick with flags ends the step."""
        until_us = int(min(self.peek(), _NEVER_US - 1))
        if self._keys[1] >> _INDEX_BITS <= until_us:
            now_us, index, flags = _tick_until(self._tree, self._functions, self._whereabouts, until_us)
            if flags:
                self._now = now_us
                self.on_flags(index, flags)
                return
        super().step()


def _kernel(function: Function) -> Function:
    """Without the GIL, so that the process can still end while a mote hangs (`isolation.py`)."""
    return compiled(function, nogil=True, _nrt=False)


@intrinsic
def _call(typing_context: Any, address: Any, now_us: Any) -> Any:
    """Call the C function `uint64_t (uint64_t)` that lies at `address`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        function = builder.inttoptr(arguments[0], ir.FunctionType(word, [word]).as_pointer())
        return builder.call(function, [arguments[1]])

    return int64(int64, int64), generate


@_kernel
def _book(tree: Ints, index: int, wake_us: int) -> None:
    place = len(tree) // 2 + index
    tree[place] = wake_us << _INDEX_BITS | index
    while place > 1:
        tree[place >> 1] = min(tree[place], tree[place ^ 1])
        place >>= 1


@_kernel
def _tick_until(tree: Ints, functions: Ints, whereabouts: Ints, until_us: int) -> tuple[int, int, int]:
    """Returns the time, mote and flags of the first tick that raises any, or else zeros."""
    while tree[1] >> _INDEX_BITS <= until_us:
        now_us, index = tree[1] >> _INDEX_BITS, tree[1] & _INDEX
        whereabouts[NOW_US], whereabouts[RUNNING] = now_us, index + 1
        result = _call(functions[index], now_us)  # type: ignore[call-arg]
        whereabouts[RUNNING] = 0
        _book(tree, index, result >> _FLAG_BITS)
        if result & _FLAGS:
            return now_us, index, result & _FLAGS
    return 0, 0, 0
