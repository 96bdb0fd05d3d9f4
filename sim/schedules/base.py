"""What a TSCH schedule is to the simulator. A user's own schedule derives from `Schedule` too."""

from collections.abc import Callable

from ...common.errors import InputError, SettingError
from ..core.addresses import NodeIndex
from ..core.packet import Sixp
from .cells import Lane, ReceiveCells, Slotframe, Slots
from .view import MeshView, SixpService


class Schedule:
    """The cells of every node. Nodes are indices.

    A subclass makes its slotframes in `__init__`, gives receive cells in `joined`, and names transmit
    cells in `lane`. The lanes of a node are asked for again after each hook about that node.

    Args:
        mesh: What the schedule may read of the network. It is kept as `self.mesh`. Further parameters of
            a subclass are its options, as in `tsch.schedule: own.py:Mine[slots=11]`.

    Raises:
        InputError: The settings do not suit the schedule, or a slotframe or a lane cannot work.

    Example:
        class OneCell(Schedule):
            def __init__(self, mesh):
                super().__init__(mesh)
                self.shared = self.slotframe(7)

            def joined(self, node):
                self.shared.listen(node, 0, 0)

            def lane(self, node, neighbour):
                return self.shared.lane([(0, 0)])
    """

    channels: tuple[int, ...] = (15, 25, 26, 20)
    """The default hopping sequence."""
    drops_for_old_parent = False
    """Whether frames that wait for a parent are dropped, as `no_cell`, when the node takes another."""
    has_fixed_lanes = False
    """Whether `lane` always gives the same for a node and a neighbour, so that it is asked only once."""
    steered = False
    """Whether the nodes' own logic, through `Stack.steer`, paces the beacons and takes over from RPL."""
    kept: tuple[Slots, ...] = ()
    """Slots that tag reads and surveys stay out of, such as those of shared broadcast cells."""
    backlogged: Callable[[int, int, int], None] | None = None
    """If defined, called with a node, a neighbour and the frames waiting, from a quarter of the queue on."""

    def __init__(self, mesh: MeshView) -> None:
        self.mesh = mesh
        self.settings = mesh.tsch_settings
        self.hopping = self.settings.channels or self.channels
        """The hopping sequence in use."""
        if not self.hopping or len(set(self.hopping) & set(range(11, 27))) < len(self.hopping):
            raise InputError(
                f"{type(self).__name__} hops over {list(self.hopping)}; use channels 11 to 26, each once"
            )
        if stray := set(self.settings.join_channels or ()) - set(self.hopping):
            raise SettingError(
                "tsch.join_channels", f"{min(stray)} is not among {list(self.hopping)}; add it to channels"
            )
        self.slotframes: list[Slotframe] = []
        """In order of priority for listening."""
        self.receive_cells = ReceiveCells(len(mesh.network))
        self.changed: set[int] = set()
        """Nodes whose receive cells changed since the MAC last looked."""
        ids = mesh.network.ids
        numbered = all(name.isascii() and name.isdigit() and len(name) < 20 for name in ids)
        self.numbers = [int(name) for name in ids] if numbered else list(range(1, len(ids) + 1))
        """What to hash for each node: its id where all ids are numbers, and otherwise its place from 1."""

    def slotframe(self, length: int, *, send_priority: int | None = None) -> Slotframe:
        """Add a slotframe. Where cells overlap the earlier one wins or, to send, the lower priority."""
        if not 1 <= length <= 65_535:
            raise InputError(f"a schedule asked for a slotframe of {length} slots; use 1 to 65,535")
        priority = len(self.slotframes) if send_priority is None else send_priority
        self.slotframes.append(
            Slotframe(length, priority, len(self.hopping), self.receive_cells, self.changed.add)
        )
        return self.slotframes[-1]

    def start(self, mac: SixpService) -> None:
        """The stack is built, and no node has booted yet. A schedule that sends 6P messages keeps `mac`."""

    def joined(self, node: NodeIndex) -> None:
        """`node` is synchronised, and has no cells yet."""
        raise InputError(f"{type(self).__name__} must define joined(self, node), which gives receive cells")

    def lane(self, node: NodeIndex, neighbour: int) -> Lane | None:
        """Where `node` sends to a neighbour, `BROADCAST` or `BEACON`. With None, such frames are dropped."""
        raise InputError(f"{type(self).__name__} must define lane(self, node, neighbour)")

    def capacity(self, neighbours: int, upward: bool) -> float:
        """The most frames for each slot that a root with so many neighbours can receive, or send.

        It must be a true bound, since a load above it is reported as one that cannot fit.
        """
        return 1.0

    def sixp_lane(self, node: NodeIndex, neighbour: int) -> Lane | None:
        """Where 6P messages go. They have queues of their own."""
        return self.lane(node, neighbour)

    def left(self, node: NodeIndex) -> None:
        """`node` lost synchronisation or power. Its receive cells are removed for it."""

    def time_source_changed(self, node: NodeIndex, old: int | None, new: int) -> None:
        """A node follows the sender of its first beacon, and then its parent."""

    def parent_changed(self, node: NodeIndex, old: int | None, new: int | None) -> None:
        """RPL chose another parent, or lost the last."""

    def parent_confirmed(self, node: NodeIndex) -> None:
        """The parent has received a DAO from `node`."""

    def child_added(self, node: NodeIndex, child: NodeIndex) -> None:
        """In storing mode, `node` has its first route through `child`."""

    def child_removed(self, node: NodeIndex, child: NodeIndex) -> None:
        """In storing mode, the last route through `child` is gone."""

    def descendant_seen(self, node: NodeIndex, descendant: NodeIndex) -> None:
        """A DAO about `descendant` passed through `node`."""

    def sixp_received(self, node: NodeIndex, sender: NodeIndex, message: Sixp) -> None:
        """A 6P message arrived."""

    def figures(self) -> dict[str, int]:
        """Further counts for the run's summary."""
        return {}
