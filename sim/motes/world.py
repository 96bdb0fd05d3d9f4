"""Real motes on the medium, with their tags but no controller. It lives in a process of its own."""

from collections import defaultdict
from collections.abc import Callable

from simpy import Environment

from ...common.errors import SettingError
from ...common.limits import check_limit
from ...control.cells import SlotLayout
from ...control.node import Role
from ...wire.control import TschSchedule
from ..core.addresses import NodeIndex, index_of
from ..core.timer import SECOND_US, call_at, microseconds
from ..core.tracing import TracePoints
from ..environment.events import Events
from ..environment.medium import Medium, outsiders
from ..environment.mobility import start_mobility
from ..environment.names import named_nodes
from ..environment.tag_events import TagChange, tag_changes
from ..environment.tag_physics import TagPhysics
from ..environment.traffic import TrafficSource, find_flows
from ..settings import FirmwareSettings
from ..setup import Setup
from .capture import without_authentication
from .fleet import Fleet, Mote
from .image import CARRIER, FRAME, NETWORK, SENSING, SERIAL, MoteState
from .isolation import ProcessContext
from .serial_log import SerialLog
from .signals import Signals
from .tags import CELL_FRAME, SimulatedTags
from .traffic import MoteTraffic
from .turns import MoteEnvironment

# Chosen limits: the motes in a run, and the time for a root image to start its network.
MAX_MOTES = 2000
ROOT_START_US = 60 * SECOND_US
# IEEE 802.15.4: the mask of the frame type, and the type of an acknowledgement.
_FRAME_TYPE, _ACK = 7, 2

Captured = tuple[int, int, bytes]
"""A frame's time in microseconds, its channel, and its bytes without the checksum."""


class MoteWorld:
    """Boots every mote at time zero, and runs until the root has started TSCH."""

    def __init__(
        self, context: ProcessContext, setup: Setup, firmware: FirmwareSettings, capture: bool = False
    ) -> None:
        _refuse_unsupported(setup)
        network, seed = setup.network, setup.seed
        self.setup, self.network, self.root = setup, network, network.roots[0]
        env = MoteEnvironment(len(network), context.whereabouts)
        self.env: Environment = env
        self.end_us = microseconds(setup.duration_s)
        self.trace = TracePoints(self.env, network.ids, setup.tracers)
        self.warnings: list[str] = []
        self.outages: set[NodeIndex] = set()
        self.join_us: dict[int, int] = {}
        self.sync_us: dict[int, int] = {}
        self._traced_parents: dict[NodeIndex, NodeIndex | None] = {}
        self.counts = dict.fromkeys(("transmissions", "parent_changes", "desynchronisations", "carriers"), 0)
        self._captured: list[Captured] | None = [] if capture else None
        self._output: defaultdict[int, bytearray] = defaultdict(bytearray)
        self.on_output: Callable[[int, bytes], None] = lambda index, data: self._output[index].extend(data)
        self.on_change: Callable[[TagChange], None] = lambda change: None
        self.on_restart: Callable[[NodeIndex], None] = lambda index: None
        """Called when a mote dies or reboots."""
        self.on_links: Callable[[], object] = lambda: None

        self.on_root_start: Callable[[int], None] = lambda origin_asn: None
        """Called when the root starts TSCH, with the slot of the run that it counts as 0."""
        self.serial_log = SerialLog()
        self.origin_us = 0
        """When the run's slot 0 began."""
        self.slot_us = 0
        self._outsiders = set(named_nodes(network, tuple(firmware.others), "firmware.others"))

        self.medium = Medium(network, seed, outsiders(network, setup.interference, seed))
        self.fleet = Fleet(env, context, network, firmware, seed, setup.tsch.drift_ppm, self._attend)
        self.signals = Signals(env, self.medium, self.fleet)
        physics = TagPhysics(network, setup.tags, setup.carrier, setup.reading, setup.events)
        self.tags = SimulatedTags(env, self.signals, physics, setup.carrier.reply_offset)
        flows = find_flows(network, setup.traffic)
        self.traffic = MoteTraffic(self.trace, self.fleet, flows, self.root)
        for flow in flows:
            TrafficSource(self, flow, seed, self.traffic.send)
        self.medium.on_move = physics.move_nodes
        Events(self, setup.events, None, start_mobility(self, setup.mobility, seed, setup.floor_m))
        for change in tag_changes(setup.events, network, setup.tags):
            call_at(self.env, microseconds(change.at_s), lambda change=change: self._change_tag(change))
        self._root_state = self._start_root()

    @property
    def layout(self) -> SlotLayout:
        """The slots that the root's image leaves to tags. Raises `InputError` if tags cannot be read."""
        state = self._root_state
        if not state.gateway:
            raise SettingError(
                "firmware.root",
                "tags need a controller at the root; give an image that calls tagloom_start_root",
            )
        planned, clear = state.schedule == TschSchedule.PLANNED, state.frame_slots - state.first_clear
        return SlotLayout(
            state.frame_slots,
            state.first_clear,
            clear,
            state.slot_us,
            planned,
            state.guard_us,
            state.channels,
        )

    @property
    def asn(self) -> int:
        return max(int(self.env.now) - self.origin_us, 0) // self.slot_us

    def at_slot(self, asn: int, action: Callable[[], object]) -> None:
        call_at(self.env, max(self.origin_us + asn * self.slot_us, int(self.env.now)), action)

    def advance(self, until_us: int) -> dict[int, bytes]:
        """Run on, and return what each mote has written to its serial port."""
        if until_us > self.env.now:
            self.env.run(until=until_us)
        output = {index: bytes(data) for index, data in self._output.items()}
        self._output.clear()
        return output

    def serial_write(self, index: NodeIndex, data: bytes) -> None:
        self.fleet.write(index, data)

    def take_captured(self) -> list[Captured]:
        if self._captured is None:
            return []
        captured, self._captured = self._captured, []
        return captured

    def figures(self) -> dict[str, int]:
        """What the medium has seen of the tag cells."""
        return {
            "read_attempts": self.tags.attempts,
            "carriers_emitted": self.counts["carriers"] // 2,
            "longest_carrier_us": self.signals.longest_carrier_us,
            "spoiled_by_other_version": self.tags.spoiled_by_other_version,
        }

    def parents(self) -> list[NodeIndex | None]:
        return [index_of(mote.state.parent) if mote.state.parent else None for mote in self.fleet.motes]

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    def kill(self, node: NodeIndex) -> None:
        self.signals.set_carrier(self.fleet.motes[node], False)
        self.fleet.kill(node)
        self.outages.add(node)
        self._traced_parents[node] = None
        self.serial_log.end_line(node)
        self.on_restart(node)

    def reboot(self, node: NodeIndex) -> None:
        self.kill(node)
        self.fleet.reboot(node)

    def _start_root(self) -> MoteState:
        state = self.fleet.motes[self.root].state
        too_late = self.env.timeout(ROOT_START_US)
        while not self.slot_us:
            if too_late.processed:
                raise SettingError(
                    "firmware.root", "this image starts no network; give one that calls tagloom_start_root"
                )
            self.env.step()
        if 0 < state.routes < len(self.network):
            self.warn(
                f"The root's image has routes for {state.routes} of the {len(self.network)} nodes. Build it "
                "with a higher NETSTACK_MAX_ROUTE_ENTRIES."
            )
        return state

    def _attend(self, mote: Mote, flags: int) -> None:
        if flags & FRAME:
            frame = mote.image.frame()
            if not frame.startswith(CELL_FRAME):  # decoders would take the tag protocol for broken 6LoWPAN
                self._note_frame(mote.state.channel, frame)
            self.signals.send(mote, frame)
        if flags & CARRIER:
            self.counts["carriers"] += mote.state.carrier and mote.state.role == Role.CARRIER
            self.signals.set_carrier(mote, mote.state.carrier)
        if flags & SENSING:
            self.tags.sense(mote)
        if flags & SERIAL:
            output = mote.image.serial_out()
            self.traffic.watch(output)
            self.serial_log.add(int(self.env.now), mote.index, output)
            self.on_output(mote.index, output)
        if flags & NETWORK:
            self._note_network(mote)

    def _note_network(self, mote: Mote) -> None:
        state, now_us = mote.state, int(self.env.now)
        if state.coordinator and mote.index != self.root and mote.index not in self._outsiders:
            raise SettingError(
                "firmware.node",
                "this image starts a network of its own; give one that leaves that to the root",
            )
        if mote.index == self.root and state.coordinator and state.synced and not mote.synced:
            self._follow_root(mote.boot_us + state.origin_us, state.slot_us)
        if state.synced:
            self.sync_us.setdefault(mote.index, now_us)
        self.counts["desynchronisations"] += mote.synced and not state.synced
        if mote.synced != bool(state.synced):
            self.trace.note(mote.index, "sync" if state.synced else "leave")
        parent = index_of(state.parent) if state.parent and state.synced else None
        if state.synced:
            self.trace.note_parent(mote.index, self._traced_parents.get(mote.index), parent)
        self._traced_parents[mote.index] = parent
        mote.synced = bool(state.synced)
        if state.parent or state.coordinator:
            self.join_us.setdefault(mote.index, now_us)
            self.counts["parent_changes"] += mote.parent not in (0, state.parent)
            mote.parent = state.parent

    def _follow_root(self, root_origin_us: int, slot_us: int) -> None:
        """The run's slots go on through a root's reboot, moved by under half a slot to meet the root's."""
        origin_asn = round((root_origin_us - self.origin_us) / slot_us) if self.slot_us else 0
        self.origin_us, self.slot_us = root_origin_us - origin_asn * slot_us, slot_us
        self.on_root_start(origin_asn)

    def _note_frame(self, channel: int, frame: bytes) -> None:
        self.counts["transmissions"] += frame[0] & _FRAME_TYPE != _ACK
        if self._captured is not None:
            self._captured.append((int(self.env.now), channel, without_authentication(frame)))

    def _change_tag(self, change: TagChange) -> None:
        self.tags.physics.places[change.number] = change.host
        self.on_change(change)


def _refuse_unsupported(setup: Setup) -> None:
    network = setup.network
    check_limit("motes", len(network), MAX_MOTES)
    if len(network.roots) > 1:
        raise SettingError("network.roots", f"motes have one root, not {len(network.roots)}; name just one")
    if setup.control.mode == "oracle":
        raise SettingError("control.mode", "motes take their schedule over the air; use in-band")
