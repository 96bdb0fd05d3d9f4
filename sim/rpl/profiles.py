"""Contiki-NG 5.0's two implementations of RPL, and TSCH-Sim's, as far as they differ.

Every figure is from their sources. TSCH-Sim's is RPL Lite made to store routes, and runs on no hardware.

What a scenario can set (the mode, DAO acknowledgements, Trickle's redundancy) is in `RplSettings.resolved`.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

from pydantic import Field, NonNegativeInt

from ...common.plugins import Choice, configured, is_plugin
from ..core.timer import SECOND_US
from ..settings import RplSettings
from .objectives import Mrhof, Objective, Of0, OwnObjective, SquaredMrhof

_NO_ACK_PENALTY = 12  # Contiki-NG's ETX_NOACK_PENALTY


def _tuned(
    objective: Objective,
    hysteresis: NonNegativeInt | None = None,
    max_etx: Annotated[float, Field(ge=1)] | None = None,
    lasting_wins: bool | None = None,
) -> Objective:
    """A copy with other constants. These are the options of the built-in objectives."""
    tuned = copy(objective)
    given = {"hysteresis": hysteresis, "max_etx": max_etx, "lasting_wins": lasting_wins}
    for name in (*given, "min_hop_rank", "max_cost"):  # an instance's own attributes are read faster
        setattr(tuned, name, getattr(objective, name) if given.get(name) is None else given[name])
    tuned.max_etx = float(tuned.max_etx)  # it is compared faster with an ETX
    return tuned


def _with_standard_hop(objective: Objective) -> Objective:
    """A copy with RFC 6550's MinHopRankIncrease, under which an ETX of up to 2 leaves the rank alone."""
    standard = copy(objective)
    standard.min_hop_rank = 256
    return standard


@dataclass(frozen=True, slots=True)
class Profile:
    mrhof: Objective
    squared_mrhof: Objective
    max_rank_hops: int
    """RPL_MAX_RANKINC, in units of the least rank that a hop adds."""
    dis_gap_us: tuple[int, int]
    """The shortest and longest wait between two DISes. The next four are ranges too."""
    probe_gap_us: tuple[int, int]
    dao_delay_us: tuple[int, int]
    dao_retry: tuple[float, float]
    """When an unanswered DAO is sent again, as shares of its timeout."""
    blind_renewal: tuple[float, float]
    """When a route is renewed without DAO acknowledgements, as shares of its lifetime."""
    cautious: bool
    """Whether a node takes its first parent only over a fresh link, and advertises only after its DAO."""
    announces_parents: bool
    """Whether Trickle restarts at each change of parent. If not, it restarts at a large change of rank."""
    probes_fresh_links: bool
    """Whether a probe goes to the longest unused neighbour even if that link is fresh."""
    keeps_stale_parent: bool
    """Whether the best parent stays while its stale link is probed. If not, a fresh one stands in."""
    dios_per_refresh: tuple[int, int]
    """One in so many of a root's DIOs asks for new DAOs: without acknowledgements, and with. 0 is none."""
    repairs_routes: bool = True
    """In storing mode: whether a change of parent withdraws the old route and renews the subtree's."""
    rejoins_at_once: bool = False
    """Whether a node without a candidate then takes any within its limit on rank, even its own child."""
    avoids_descendants: bool = True
    """Whether a node that has lost its parent passes over the neighbours that could be below it."""
    poisons: bool = True
    """Whether a node without a parent broadcasts its infinite rank. If not, children learn by unicast."""
    keeps_time_source: bool = True
    """Whether a node that has lost its parent still follows that clock. If not, it soon has to scan."""
    leaves_when_orphaned: bool = False
    """Whether five minutes without a parent make a node leave TSCH, even if a root is within reach."""
    breaks_loops: bool = False
    """Whether a node that gets a packet from its own parent takes that parent to be below it."""
    answers_first_error: bool = True
    """Whether a packet's first error of rank draws a DIO, as its later ones do."""
    drops_in_loops: bool = False
    """Whether a packet is dropped at its second error of rank."""
    acks_each_hop: bool = False
    """In storing mode: whether each parent answers a DAO itself. If not, the root's answer is passed down."""
    solicits_at_once: bool = False
    """Whether a node sends a DIS as it synchronises. If not, the DIS timer has run since boot."""
    dropped_etx: Callable[[int], int] = lambda attempts: attempts + _NO_ACK_PENALTY
    """What a frame that was dropped after so many attempts counts as."""


LITE = Profile(
    mrhof=_tuned(Mrhof(), max_etx=4, hysteresis=192, lasting_wins=True),
    squared_mrhof=_tuned(SquaredMrhof(), max_etx=4, hysteresis=384, lasting_wins=True),
    max_rank_hops=8,
    dis_gap_us=(15 * SECOND_US, 45 * SECOND_US),
    probe_gap_us=(45 * SECOND_US, 135 * SECOND_US),
    dao_delay_us=(2 * SECOND_US, 6 * SECOND_US),
    dao_retry=(1 / 2, 3 / 2),
    blind_renewal=(13 / 30, 14 / 30),
    cautious=True,
    announces_parents=False,
    probes_fresh_links=False,
    keeps_stale_parent=True,
    dios_per_refresh=(4, 0),
    avoids_descendants=False,
    poisons=False,
    keeps_time_source=False,
)
FORMING = replace(
    LITE,
    avoids_descendants=True,
    poisons=True,
    keeps_time_source=True,
    leaves_when_orphaned=True,
    breaks_loops=True,
)
"""RPL Lite while a planned network forms. Without routes down it poisons, and the module keeps the time."""
CLASSIC = Profile(
    mrhof=Mrhof(),
    squared_mrhof=_tuned(SquaredMrhof(), max_etx=4, hysteresis=160),
    max_rank_hops=7,
    dis_gap_us=(60 * SECOND_US, 60 * SECOND_US),
    probe_gap_us=(30 * SECOND_US, 90 * SECOND_US),
    dao_delay_us=(2 * SECOND_US, 6 * SECOND_US),
    dao_retry=(1 / 2, 1),
    blind_renewal=(1 / 2, 3 / 4),
    cautious=False,
    announces_parents=True,
    probes_fresh_links=True,
    keeps_stale_parent=False,
    dios_per_refresh=(1, 1),
    rejoins_at_once=True,
    drops_in_loops=True,
)
TSCH_SIM = replace(
    FORMING,
    mrhof=_with_standard_hop(LITE.mrhof),
    squared_mrhof=_with_standard_hop(LITE.squared_mrhof),
    dis_gap_us=(15 * SECOND_US, 30 * SECOND_US),
    probe_gap_us=(45 * SECOND_US, 90 * SECOND_US),
    dao_delay_us=(2 * SECOND_US, 4 * SECOND_US),
    dao_retry=(1 / 2, 1),
    blind_renewal=(28 / 30, 29 / 30),
    dios_per_refresh=(0, 0),
    repairs_routes=False,
    breaks_loops=False,
    answers_first_error=False,
    acks_each_hop=True,
    solicits_at_once=True,
    dropped_etx=lambda attempts: _NO_ACK_PENALTY,
)
PROFILES = {"lite": LITE, "classic": CLASSIC, "tsch-sim": TSCH_SIM}


def find_objective(settings: RplSettings, profile: Profile) -> Objective:
    """The objective that the settings name, with its options."""
    mrhof = profile.squared_mrhof if settings.squared_etx else profile.mrhof
    built_in = {"mrhof": partial(_tuned, mrhof), "of0": partial(_tuned, Of0())}
    found = configured(settings.objective, "rpl.objective", built_in)
    label = Choice.parse(settings.objective).label
    objective = OwnObjective(found, label) if is_plugin(settings.objective) else found()
    return _tuned(objective, max_etx=settings.max_etx)
