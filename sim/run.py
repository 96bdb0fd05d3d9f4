"""One whole simulation: a `Setup` in, a `Record` out."""

from typing import NamedTuple

from ..control.record import Record
from .backend import FrameWriter, Progress, run_to_end
from .loop.model import ModelRun
from .loop.world import World
from .losses.limits import check_tags
from .motes.run import simulate_motes
from .rare_surveys import with_rare_surveys
from .setup import Setup

__all__ = ["Setup", "World", "preflight", "simulate"]


def simulate(setup: Setup, progress: Progress | None = None, capture: FrameWriter | None = None) -> Record:
    """Run `setup` to its end: on firmware motes if it has `firmware`, and otherwise on modelled nodes.

    Args:
        setup: The network, its tags and the settings.
        progress: Called now and then with the simulated seconds so far.
        capture: Called with each frame's time in microseconds, channel and bytes, as `PcapWriter.write` is.

    Returns:
        The radio time, packets, readings and warnings of the run. `basis` says which back end made them.

    Raises:
        InputError: The setup cannot work, such as a period that is too short for its tags.
        TagloomError: A firmware image crashed or hung.

    Example:
        network = grid_network(3, 3, 30)
        record = simulate(Setup(network, random_tags(network, 12, 1), duration_s=1200))
        print(record.readings.delivered.sum(), "of", record.readings.due.sum())
    """
    return with_rare_surveys(simulate_once(setup, progress, capture), setup, simulate_once)


def simulate_once(
    setup: Setup, progress: Progress | None = None, capture: FrameWriter | None = None
) -> Record:
    if setup.firmware:
        return simulate_motes(setup, setup.firmware, progress, capture)
    return run_to_end(ModelRun(setup, capture), setup.duration_s, progress)


class Forecast(NamedTuple):
    warnings: list[str]
    """Those that the run gives at its start."""
    shortest_period_s: float | None = None
    """The shortest `tags.period_s` that works, for modelled nodes under the planned schedule."""


def preflight(setup: Setup) -> Forecast:
    """Refuse what `simulate` would refuse before time starts, and say what else can be foreseen.

    The period is not checked for motes, since their slots are known only once an image's code has run.
    """
    if setup.firmware:
        return Forecast(check_tags(setup, None) if setup.has_tags else [])
    run = ModelRun(setup, None)
    return Forecast(run.warnings, run.foresight and run.foresight.shortest_period_s)
