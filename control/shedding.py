"""What a controller does when a repaired schedule has outgrown its period: it reads what fits.

A first schedule that does not fit is refused instead, since the user can still choose a longer period.
"""

from dataclasses import replace

from ..scheduler import Result
from ..scheduler.result import Unreachable
from ..wire.control import Plan
from .cells import positions
from .config import Config

NO_ROOM = "the period had no room for it after a repair"
"""The `reason` of a tag that was shed."""


def first_slots(schedule: Result, length: int) -> Result:
    """At most `length` slots, which hold the urgent tags. The tags of the others become unreachable."""
    if schedule.length <= length:
        return schedule
    shed = [
        Unreachable(tag, host, NO_ROOM) for slot in schedule.slots[length:] for tag, host, _ in slot.reads
    ]
    return replace(
        schedule,
        slots=schedule.slots[:length],
        unreachable=(*schedule.unreachable, *shed),
        lower_bound=0,  # the bounds were for all the tags
        length_bound=0,
    )


def fitted(schedule: Result, config: Config, plan: Plan, is_repair: bool) -> Result:
    """What fits the period, where readings follow RPL's routes. A first schedule must fit whole."""
    if not is_repair:
        config.require_fit(plan, schedule.length)
    return first_slots(schedule, positions(plan))


def shed_tags(schedule: Result | None) -> set[str]:
    return {left.tag for left in schedule.unreachable if left.reason == NO_ROOM} if schedule else set()
