"""The sections of a scenario that only studies read: `sweep`, `battery` and `place`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo

from ...common.limits import LARGEST, SMALLEST
from ...common.plugins import as_choice
from ...common.settings import Section
from ...network.equipment import DEFAULT_EMITTER_DBM, MAX_EMITTER_DBM
from ...network.floor import Metres

MAX_RUNS = 1_000_000


def _locate_files(value: Any, info: ValidationInfo) -> Any:
    """Make the names of files beside the scenario absolute. Which keys take files is known only later."""
    if isinstance(value, dict):
        return {key: _locate_files(item, info) for key, item in value.items()}
    if isinstance(value, list):
        return [_locate_files(item, info) for item in value]
    folder = Path((info.context or {}).get("folder", ""))

    def absolute(file: str) -> str:
        return str((folder / file).resolve()) if (folder / file).is_file() else file

    if isinstance(value, str) and (choice := as_choice(value)):
        return str(choice.located(folder).with_files(absolute))
    if isinstance(value, str) and "." in value and len(value) < 256:
        return absolute(value)
    return value


class SweepSettings(Section):
    """What `tagloom sweep` varies. Other commands ignore it."""

    vary: dict[str, Annotated[list[Any], Field(min_length=1), AfterValidator(_locate_files)]] = Field(
        default_factory=dict
    )
    """Dotted scenario keys, each with its values. Every combination is run."""
    seeds: int = Field(default=10, ge=1, le=MAX_RUNS)
    """Runs of each combination, with seeds counting up from the scenario's."""


class NodeBattery(Section):
    """One node's supply, where it differs from the rest."""

    capacity_mah: float | None = Field(default=None, ge=SMALLEST, le=LARGEST)
    """By default `battery.capacity_mah`."""
    voltage_v: float | None = Field(default=None, ge=SMALLEST, le=LARGEST)
    """By default `battery.voltage_v`."""
    sleep_mw: float | None = Field(default=None, ge=0, le=LARGEST)
    """By default `battery.sleep_mw`."""


class BatterySettings(Section):
    """The `battery` section: what powers the nodes."""

    capacity_mah: float = Field(default=2500.0, ge=SMALLEST, le=LARGEST)
    """Usable capacity. The default stands for two AA cells in series."""
    voltage_v: float = Field(default=3.0, ge=SMALLEST, le=LARGEST)
    """The battery's mean voltage."""
    self_discharge_per_year: float = Field(default=0.025, ge=0, le=1)
    """The share of its capacity that a battery loses in a year by itself: 2 to 3% for alkaline cells."""
    sleep_mw: float | None = Field(default=None, ge=0, le=LARGEST)
    """The whole board at rest, under any schedule. By default radio.board's, in the firmware's power mode."""
    mains: tuple[str, ...] = ()
    """Nodes on mains power."""
    mains_roots: bool = True
    """Whether the roots are on mains power too."""
    nodes: dict[str, NodeBattery] = Field(default_factory=dict)
    """Figures for single nodes, by id."""
    runs_down: bool = True
    """Whether a modelled node dies during the run once its battery is empty."""


Cost = Annotated[float, Field(ge=0.001, le=1e6)]


class PlaceSettings(Section):
    """What `tagloom place` may buy, and at what cost. Other commands ignore it."""

    host_cost: Cost = 1.0
    """The price of a node that reads tags, in any one unit. A root that is bought costs the same."""
    relay_cost: Cost = 1.0
    """The price of a node that only forwards."""
    emitter_cost: Cost = 4.0
    """The price of a dedicated emitter, with its mains supply."""
    emitter_dbm: float | None = Field(default=DEFAULT_EMITTER_DBM, ge=-30, le=MAX_EMITTER_DBM)
    """The power of an emitter's carrier. With null, no emitter is bought."""
    fade_margin_db: float | None = Field(default=None, ge=0, le=60)
    """What every carrier and link has to spare. By default it covers 99% of the shadowing and fading."""
    survive_failure: bool = False
    """Every tag is still read, and every node still reaches a root, when any one relay or emitter fails."""
    root_m: tuple[Metres, Metres] | None = None
    """Where to put a root. By default the scenario's own roots, or else one in the middle of the tags."""
    host_height_m: float = Field(default=0.2, ge=0.1, le=20)
    """How far above the tags a host is mounted."""
    emitter_height_m: float = Field(default=1.0, ge=0.1, le=20)
    """How far above the tags an emitter or a relay is mounted."""
    tags_per_host: int = Field(default=64, ge=1, le=100_000)
    """The most tags that one host is to read. The default leaves it half of the firmware's 128 cells."""
    spacing: float = Field(default=1.0, ge=0.1, le=10)
    """Scales the distance between the sites on offer.

    Closer sites give a cheaper layout and a weaker proof.
    """
    gap: float = Field(default=0.03, ge=0, le=1)
    """The search ends once the cost is proved to be within this share of the least."""
    effort: float = Field(default=1.0, gt=0, le=100)
    """Scales the work that the search may do until then."""
