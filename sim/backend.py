"""What the model and the firmware motes have in common as back ends, and how either is run."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from ..control.record import Record
from .core.timer import SECOND_US, microseconds

PROGRESS_STEPS = 200
_ALLOCATIONS_PER_COLLECTION = 200_000  # chosen: some 20 MB; Python's default is 700

Progress = Callable[[float], None]
"""Is told the simulated seconds so far."""
FrameWriter = Callable[[int, int, bytes], None]
"""Is given a frame's time in microseconds, its channel and its bytes, as `PcapWriter.write` is."""


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Python's collector of cycles takes a tenth of a large run, which makes next to none."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION, *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class Backend(Protocol):
    """One run of a `Setup`, which has been checked and is at its start."""

    def advance(self, until_us: int) -> None:
        """Run on to this time."""

    def finish(self) -> Record:
        """End the run."""
        ...


@collecting_seldom()
def run_to_end(backend: Backend, duration_s: float, progress: Progress | None) -> Record:
    for step in range(1, PROGRESS_STEPS + 1):
        until_us = microseconds(duration_s) * step // PROGRESS_STEPS
        backend.advance(until_us)
        if progress:
            progress(until_us / SECOND_US)
    return backend.finish()
