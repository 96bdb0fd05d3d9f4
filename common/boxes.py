"""State that Python and compiled code share, for kernels that are called too often to be handed it each time.

numba inspects and converts every argument of every call, which takes microseconds for a tuple of arrays. A
`Box` holds the tuple converted, and `bound` skips the inspection. Such a call takes about 0.15 us.
"""

from collections.abc import Callable, MutableSequence
from functools import partial
from typing import Any, Generic, TypeVar, cast, get_type_hints

import numpy as np
from numba import typeof
from numba.core import types
from numba.experimental import structref

Contents = TypeVar("Contents")
Row = TypeVar("Row")
Result = TypeVar("Result")


@structref.register
class _BoxType(types.StructRef):
    """numba's name for a `Box`."""


class Box(structref.StructRefProxy, Generic[Contents]):
    """Only compiled code can make one, as `Box(contents)`, or look inside."""

    contents: Contents


structref.define_proxy(Box, _BoxType, ["contents"])


def bound(function: Callable[..., Result], box: Box[Any], *examples: object) -> Callable[..., Result]:
    """A compiled `function` with `box` as its first argument. The others have the types of `examples`."""
    dispatcher: Any = function
    return partial(dispatcher.compile(tuple(map(typeof, (box, *examples)))), box)


def records(row: type[Row], count: int) -> list[Row]:
    """An array of zeroed records, whose fields are those that the class `row` annotates.

    Compiled code treats it as a list of such objects. Python reaches it through `column`.
    """
    return cast(list[Row], np.zeros(count, np.dtype(list(get_type_hints(row).items()), align=True)))


def column(table: list[Any], field: str) -> MutableSequence[Any]:
    """A view of one field of `records`, which Python reads and writes nearly as fast as a list."""
    return cast(Any, table)[field].data


def enlarged(table: Contents, count: int) -> Contents:
    """A copy of an array, or of `records`, with zeros at its end so that it has `count` rows."""
    old: Any = table
    new: Any = np.zeros((count, *old.shape[1:]), old.dtype)
    new[: len(old)] = old
    return new
