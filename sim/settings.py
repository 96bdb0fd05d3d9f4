"""A scenario's sections `tsch`, `rpl`, `traffic`, `mobility`, `events`, `interference` and `firmware`."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Field,
    TypeAdapter,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from ..common.limits import MAX_DURATION_S
from ..common.plugins import Choice, is_plugin
from ..common.settings import Channel, InputFile, NameOrPlugin, Section, Share, chosen_from
from ..network.floor import Metres
from ..radio.timing import LONGEST_SLOT_US, SHORTEST_SLOT_US

MAX_PAYLOAD_BYTES = 1024
SCHEDULES = ("planned", "uplink", "minimal", "orchestra", "alice", "msf")

Instant = Annotated[float, Field(ge=0, le=MAX_DURATION_S)]
Slots = Annotated[int, Field(ge=1, le=65_535)]


def _distinct(channels: tuple[int, ...]) -> tuple[int, ...]:
    if not channels or len(set(channels)) < len(channels):
        raise ValueError(f"{list(channels)} must list at least one channel, and each only once")
    return channels


def _known_schedule(name: str) -> str:
    if Choice.parse(name).name not in SCHEDULES and not is_plugin(name):
        raise ValueError(f"{name!r} is not a schedule; use {', '.join(SCHEDULES)} or file.py:YourSchedule")
    return name


Channels = Annotated[tuple[Channel, ...], AfterValidator(_distinct)]


class OrchestraSettings(Section):
    """Orchestra's rules, with Contiki-NG's slotframe lengths."""

    unicast: Literal["receiver", "sender", "link"] = "receiver"
    """Whose number places a unicast cell. `sender` and `link` need RPL's storing mode."""
    root_rule: bool = False
    """Roots listen in every slot, and their neighbours send to them in a slotframe of their own."""
    beacon_slots: Slots = 397
    """Length of the slotframe for beacons."""
    unicast_slots: Slots = 17
    """Length of the slotframe for unicasts to a parent or child."""
    common_slots: Slots = 31
    """Length of the slotframe for everything else."""
    root_slots: Slots = 7
    """Length of the root rule's slotframe."""


class TschSettings(Section):
    """The MAC layer and its schedule. A field left null takes the value that suits the schedule."""

    schedule: Annotated[NameOrPlugin, AfterValidator(_known_schedule)] = "uplink"
    """`planned` (the default with tags), `uplink` (without; it has no firmware), `minimal`, `orchestra`,
    `alice`, `msf` or `file.py:Class`, with any options as in `alice[channel_offsets=receiver]`."""
    slotframe_slots: Slots | None = None
    """Slots from one broadcast cell to the next: 17 for `uplink`, 7 for `minimal`, 101 for `msf`."""
    orchestra: OrchestraSettings = OrchestraSettings()
    """Applies to `orchestra` and `alice`, and to a schedule of your own that derives from Orchestra."""
    slot_ms: float = Field(default=10, ge=SHORTEST_SLOT_US / 1000, le=LONGEST_SLOT_US / 1000)
    """The length of a slot: from 9.776, which holds a full frame and its acknowledgement, to 65.535."""
    channels: Channels | None = None
    """The hopping sequence: 15, 25, 26, 20. `planned` and `uplink` have 12 for 26, on which tags answer."""
    join_channels: Channels | None = None
    """The channels that are scanned, for which beacons wait; by default the whole hopping sequence."""
    retries: int = Field(default=7, ge=0, le=63)
    """Further attempts after a unicast's first."""
    queue_frames: int = Field(default=16, ge=1, le=4096)
    """A node's packet buffers: the frames that can wait in it, for all neighbours together."""
    min_backoff_exponent: int = Field(default=1, ge=0, le=8)
    """The exponent is raised before each draw, so the first wait is 0 to 2^(this + 1) - 1 shared cells."""
    max_backoff_exponent: int = Field(default=5, ge=0, le=10)
    """Where the exponent stops rising."""
    beacon_period_s: float = Field(default=16.0, ge=0.1, le=3600)
    """The longest gap between a node's beacons. It is shorter while RPL's Trickle interval is."""
    keepalive_s: float = Field(default=60.0, ge=1, le=86_400)
    """Silence from the time source after which a node sends it a keep-alive."""
    desync_s: float | None = Field(default=None, ge=1, le=172_800)
    """Silence from the time source after which a node leaves and scans; by default twice `keepalive_s`."""
    beacons_resync: bool | None = None
    """Whether the time source's beacons end a silence. By default they do, as in Contiki-NG."""
    drift_ppm: float = Field(default=2.0, ge=0, le=1000)
    """Each clock's uncorrected error is drawn within plus or minus this. The default is an assumption."""
    guard_us: int = Field(default=2200, ge=100, le=4000)
    """How long a node listens for a frame. Clocks that differ by over half of it miss each other."""

    @model_validator(mode="after")
    def _consistent(self) -> "TschSettings":
        if self.min_backoff_exponent > self.max_backoff_exponent:
            raise ValueError("min_backoff_exponent is above max_backoff_exponent; lower it")
        if self.desync_s is not None and self.desync_s <= self.keepalive_s:
            raise ValueError(
                f"nodes would leave after {self.desync_s:g} s, before their keep-alive at "
                f"{self.keepalive_s:g} s; raise desync_s or lower keepalive_s"
            )
        name, hashed = Choice.parse(self.schedule).name, {"orchestra", "alice"}
        if name in hashed and self.slotframe_slots is not None:
            raise ValueError(f"{name} has several slotframes; set their lengths under tsch.orchestra")
        if name in set(SCHEDULES) - hashed and self.orchestra != OrchestraSettings():
            raise ValueError(f"tsch.orchestra has no effect on {self.schedule}; set schedule: orchestra")
        return self

    def for_tags(self, has_tags: bool) -> "TschSettings":
        """These settings with the default schedule of a network with tags or without, unless one was
        chosen."""
        chosen = "schedule" in self.model_fields_set or self.slotframe_slots is not None
        return self if chosen else self.with_default(schedule="planned" if has_tags else "uplink")

    @property
    def slot_us(self) -> int:
        return round(self.slot_ms * 1000)


class RplSettings(Section):
    """Routing, which is the same under every TSCH schedule. A field left null takes the profile's value."""

    profile: Literal["lite", "classic", "tsch-sim"] | None = None
    """Contiki-NG's RPL Lite or RPL Classic, or TSCH-Sim's RPL: by default `classic`, or `lite` with
    `mode: non-storing`."""
    mode: Literal["storing", "non-storing"] | None = None
    """Whether every node keeps routes down, or only the roots. `classic` stores; `lite` cannot."""
    objective: Annotated[NameOrPlugin, chosen_from(("mrhof", "of0"), "an objective")] = "mrhof"
    """`mrhof` on ETX (RFC 6719), `of0` with the step of RFC 8180, or `file.py:Class`, with any options as in
    `mrhof[hysteresis=192]`."""
    squared_etx: bool | None = None
    """Whether MRHOF squares ETX, which keeps routes off poor links; by default it does not."""
    max_etx: float | None = Field(default=None, ge=1, le=100)
    """The highest ETX of a link to a parent: 4 for `lite`, 8 for `classic` (4 if squared), 3 for OF0."""
    initial_etx: Annotated[float, Field(ge=1, le=8)] | Literal["rssi"] = 2.0
    """A link's ETX until a frame is sent on it, or `rssi` for Contiki-NG 4's guess from its strength."""
    max_rank_hops: int | None = Field(default=None, ge=0, le=255)
    """By how many perfect hops a rank may rise without a repair: 8 for `lite`, 7 for `classic`; 0 is any."""
    probing: bool = True
    """Whether nodes measure their links with unicast DIOs."""
    dao_ack: bool | None = None
    """Whether DAOs are acknowledged and repeated: true for `lite`, false for `classic`."""
    dao_timeout_s: float | None = Field(default=None, ge=0.1, le=600)
    """The mean wait for a DAO's acknowledgement; by default 5 s."""
    route_lifetime_s: float = Field(default=1800.0, ge=300, le=MAX_DURATION_S)
    """How long a downward route holds without a new DAO."""
    max_neighbours: int | None = Field(default=None, ge=2, le=65_535)
    """Entries in a node's neighbour table; by default as many as it needs."""
    max_routes: int | None = Field(default=None, ge=1, le=65_535)
    """Entries in a node's table of routes down, or in non-storing mode the roots'; by default no limit."""
    trickle_min_s: float = Field(default=4.096, ge=0.1, le=3600)
    """The shortest interval between DIOs."""
    trickle_doublings: int = Field(default=8, ge=0, le=20)
    """How often that interval doubles."""
    trickle_redundancy: int | None = Field(default=None, ge=0, le=255)
    """So many DIOs heard in an interval suppress its own: 10 for `classic`, 0 (never) for `lite`."""

    @model_validator(mode="after")
    def _profile_has_the_mode(self) -> "RplSettings":
        if self.profile == "lite" and self.mode == "storing":
            raise ValueError("RPL Lite has no storing mode; set profile: classic, or mode: non-storing")
        if self.profile == "tsch-sim" and self.mode == "non-storing":
            raise ValueError("TSCH-Sim's RPL has no non-storing mode; set profile: lite, or mode: storing")
        return self

    def resolved(self) -> "RplSettings":
        """The same settings, with the profile, the mode and the profile's defaults filled in."""
        profile = self.profile or ("lite" if self.mode == "non-storing" else "classic")
        defaults = {
            "profile": profile,
            "mode": "non-storing" if profile == "lite" else "storing",
            "dao_ack": profile != "classic",
            "trickle_redundancy": 10 if profile == "classic" else 0,
        }
        return self.model_copy(
            update={key: value for key, value in defaults.items() if getattr(self, key) is None}
        )


class TrafficSettings(Section):
    """One flow of the nodes' own packets: on average one for each node in each period, joined or not."""

    period_s: float = Field(default=60.0, ge=0.01, le=MAX_DURATION_S)
    """Each node of the flow has one packet in each period."""
    payload_bytes: int = Field(default=60, ge=0, le=MAX_PAYLOAD_BYTES)
    """The UDP payload. What does not fit a frame is fragmented."""
    start_s: Instant = 0.0
    """When the first period begins."""
    stop_s: Instant | None = None
    """No period ends after this; by default the end of the run."""
    direction: Literal["up", "down", "reply", "peer", "broadcast"] = "up"
    """To a root; from a root; from a root and answered; to another node; or to all neighbours."""
    timing: Annotated[NameOrPlugin, chosen_from(("random", "periodic", "poisson"), "a timing")] = "random"
    """`random`: at a new instant of each period. `periodic`: at one random instant of them all. `poisson`.
    Or `file.py:function`, whose mean gap `period_s` then states, for schedules to plan by."""
    spacing_s: float | None = Field(default=None, ge=0, le=MAX_DURATION_S)
    """`periodic`: the nodes take turns, this far apart from the start of the period, and not at random."""
    nodes: tuple[str, ...] | None = None
    """The nodes that take part; by default all but the roots."""
    to: tuple[str, ...] | None = None
    """`peer`: each packet goes to a random one of these; by default to another node that takes part."""

    @model_validator(mode="after")
    def _options_apply(self) -> "TrafficSettings":
        if self.spacing_s is not None and self.timing != "periodic" and not is_plugin(self.timing):
            raise ValueError(f"spacing_s has no effect on {self.timing} timing; set timing: periodic")
        if self.to is not None and self.direction != "peer":
            raise ValueError(f"`to` has no effect on the direction {self.direction}; set direction: peer")
        return self

    @model_validator(mode="after")
    def _has_a_period(self) -> "TrafficSettings":
        if self.stop_s is not None and self.stop_s < self.start_s + self.period_s:
            raise ValueError(
                f"no period of {self.period_s:g} s fits from {self.start_s:g} s to {self.stop_s:g} s; "
                "raise stop_s"
            )
        return self


def _one_or_several(section: type[Section]) -> WrapValidator:
    """Choose the form by the input's type, so that an error names one key and not both forms."""

    def validate(value: Any, _: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        if isinstance(value, list | tuple):
            several = tuple[section, ...]  # pyright: ignore[reportInvalidTypeForm]
            return TypeAdapter(several).validate_python(value, context=info.context)
        return None if value is None else section.model_validate(value, context=info.context)

    return WrapValidator(validate)


Traffic = Annotated[TrafficSettings | tuple[TrafficSettings, ...] | None, _one_or_several(TrafficSettings)]
"""One flow, several, or none."""


def listed_flows(traffic: TrafficSettings | Sequence[TrafficSettings] | None) -> dict[str, TrafficSettings]:
    """Each flow under its key in the scenario."""
    if isinstance(traffic, TrafficSettings):
        return {"traffic": traffic}
    return {f"traffic.{number}": flow for number, flow in enumerate(traffic or ())}


class MobilitySettings(Section):
    """Nodes that move in one way. Their links follow from `radio.model`."""

    model: Annotated[NameOrPlugin, chosen_from(("random-waypoint", "paths"), "a mobility model")]
    """`random-waypoint`, `paths[file=NAME]` or `file.py:function`, with any options."""
    nodes: tuple[str, ...] | None = None
    """The nodes that move; by default all but the roots, or for `paths` those in the file."""
    start_s: Instant = 0.0
    """When they set out. The model's times count from here."""
    step_s: float = Field(default=1.0, ge=0.01, le=MAX_DURATION_S)
    """How often positions and links are brought up to date."""


Mobility = Annotated[
    MobilitySettings | tuple[MobilitySettings, ...] | None, _one_or_several(MobilitySettings)
]
"""One group of nodes that move, several, or none."""


def listed_groups(
    mobility: MobilitySettings | Sequence[MobilitySettings] | None,
) -> dict[str, MobilitySettings]:
    """Each group under its key in the scenario."""
    if isinstance(mobility, MobilitySettings):
        return {"mobility": mobility}
    return {f"mobility.{number}": group for number, group in enumerate(mobility or ())}


_EVENT_FIELDS = {
    "die": ("node",),
    "reboot": ("node",),
    "move": ("node", "to_m"),
    "fade": ("node", "peer", "loss_db"),
    "global-repair": (),
    "add-tag": ("tag", "node"),
    "move-tag": ("tag", "node"),
    "remove-tag": ("tag",),
}


class Event(Section):
    """Something that happens during a run: one item of the `events` list."""

    at_s: Instant
    """When it happens."""
    action: Literal["die", "reboot", "move", "fade", "global-repair", "add-tag", "move-tag", "remove-tag"]
    """What happens. `reboot` also revives a dead node."""
    node: str | None = None
    """The node concerned, or a tag's new host."""
    peer: str | None = None
    """`fade`: the link's other end."""
    loss_db: float | None = Field(default=None, ge=0, le=200)
    """`fade`: the link's further loss from now on, both ways. 0 restores it."""
    to_m: Annotated[tuple[Metres, ...], Field(min_length=2, max_length=3)] | None = None
    """`move`: the new x, y and, if it changes, z."""
    tag: str | None = None
    """The tag that is added, moved or removed."""

    @model_validator(mode="after")
    def _has_its_fields(self) -> "Event":
        needed = _EVENT_FIELDS[self.action]
        for name in ("node", "peer", "loss_db", "to_m", "tag"):
            if (getattr(self, name) is None) == (name in needed):
                remedy = "add" if name in needed else "remove"
                raise ValueError(f"{self.action} takes {', '.join(('at_s', *needed))}; {remedy} {name}")
        return self


class Interferer(Section):
    """A transmitter outside the network, such as Wi-Fi: one item of the `interference` list."""

    channels: Channels
    """The channels that it covers."""
    power_dbm: float = Field(default=-60.0, ge=-130, le=30)
    """Its power in each channel, at the nodes that hear it."""
    duty: Share = 1.0
    """The share of its bursts in which it is on."""
    burst_ms: int = Field(default=10, ge=1, le=86_400_000)
    """How long it stays on or off before the next draw."""
    nodes: tuple[str, ...] | None = None
    """The nodes that hear it; by default all."""
    start_s: Instant = 0.0
    """When it appears."""
    stop_s: Instant | None = None
    """When it goes away; by default never."""

    @model_validator(mode="after")
    def _starts_first(self) -> "Interferer":
        if self.stop_s is not None and self.stop_s <= self.start_s:
            raise ValueError(f"stop_s {self.stop_s:g} is not after start_s {self.start_s:g}; raise it")
        return self


class FirmwareSettings(Section):
    """Contiki-NG images in place of the modelled nodes. Naming an image runs its code, with your rights."""

    node: InputFile
    """An image for the cooja target that has tagloom's module."""
    root: InputFile
    """One that calls `tagloom_start_root`."""
    others: dict[str, InputFile] = Field(default_factory=dict)
    """Images of their own for some nodes, by id. Such a node may start a second network."""
    hang_s: float = Field(default=10.0, ge=0.1, le=86_400)
    """Real seconds for which a mote may keep the processor before it counts as hung."""
