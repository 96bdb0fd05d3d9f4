"""Nodes, their links by channel and time, and the tags they host."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..radio.settings import RadioSettings
from ..radio.tag import CarrierSettings, TagModel
from .walls import NO_WALLS, Walls

ALL_CHANNELS = 0
NodeRole = Literal["root", "host", "relay", "emitter"]
"""Roots and hosts read tags, and relays do not. An emitter reads none, is on mains, and has an amplifier."""


@dataclass(frozen=True, eq=False)
class Links:
    """Directed links as parallel arrays. Nodes are indices, and a pair with no row hears nothing."""

    src: NDArray[np.int32]
    dst: NDArray[np.int32]
    channel: NDArray[np.int8]
    """11 to 26, or `ALL_CHANNELS`. A row for one channel overrides the pair's row for all."""
    rssi_dbm: NDArray[np.float64]
    """At the network's transmit power. In a trace, -inf says that the link is gone."""
    pdr: NDArray[np.float64]
    """The share of frames delivered without interference, 0 to 1."""

    def __len__(self) -> int:
        return len(self.src)

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_] | slice) -> "Links":
        return Links(self.src[rows], self.dst[rows], self.channel[rows], self.rssi_dbm[rows], self.pdr[rows])

    @staticmethod
    def join(parts: "Sequence[Links]") -> "Links":
        return Links(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Links)))

    def on(self, channel: int) -> "Links":
        """The links that hold on `channel`, one row for each directed pair."""
        rows = np.flatnonzero(self.channel == ALL_CHANNELS)
        own = np.flatnonzero(self.channel == channel)
        if len(own):
            rows = np.concatenate([own, rows])
            pairs = self.src[rows].astype(np.int64) << 32 | self.dst[rows]
            rows = rows[np.unique(pairs, return_index=True)[1]]
        return self.take(rows[np.isfinite(self.rssi_dbm[rows])])


NO_LINKS = Links(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.int8), np.zeros(0), np.zeros(0))


@dataclass(frozen=True, eq=False)
class Trace:
    """Changes of links after time zero, in order of time. A value holds until the link's next row."""

    time_s: NDArray[np.float64]
    links: Links


@dataclass(frozen=True, eq=False)
class Network:
    """Nodes and what they hear of each other. Node `i` is called `ids[i]`."""

    ids: tuple[str, ...]
    links: Links
    """The links at time zero."""
    positions_m: NDArray[np.float64] | None = None
    """A row of x, y, z for each node, with NaN for a node whose place is not known."""
    trace: Trace | None = None
    radio: RadioSettings = field(default_factory=RadioSettings)
    """`radio.model` names the model that made the links, and is None for measured ones."""
    roots: tuple[int, ...] = (0,)
    notes: tuple[str, ...] = ()
    """What an import left out or decided, for the user to read."""
    seed: int = 0
    """Fixes the shadowing of each pair of nodes in a modelled network."""
    walls: Walls = NO_WALLS
    roles: Mapping[str, NodeRole] = field(default_factory=dict)
    """By id. Any other node is a host. `roots` alone says which nodes are roots."""
    powers_dbm: Mapping[str, float] = field(default_factory=dict)
    """By id, where it is not `radio.tx_power_dbm`. An emitter's is that of its carrier alone."""
    tag_positions_m: Mapping[str, tuple[float, float, float]] = field(default_factory=dict)
    """The tags that came in the network's own file, as a Cooja simulation's backscatter motes do."""
    sleep_mw: NDArray[np.float64] | float = 0.0
    """Each board's draw at rest. It depends on the firmware, so it is set when a run is prepared."""

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.ids)}

    def has_role(self, *roles: NodeRole) -> NDArray[np.bool_]:
        """For each node, whether it was given one of these roles."""
        found = np.zeros(len(self), bool)
        found[[self.index[n] for n, role in self.roles.items() if role in roles and n in self.index]] = True
        return found

    @cached_property
    def emitters(self) -> NDArray[np.bool_]:
        return self.has_role("emitter")

    @cached_property
    def readers(self) -> NDArray[np.bool_]:
        """The nodes that may host tags."""
        return ~self.has_role("relay", "emitter")

    @cached_property
    def carrier_power_dbm(self) -> NDArray[np.float64]:
        """The power of each node's carrier."""
        power_dbm = np.full(len(self), self.radio.tx_power_dbm)
        for name in self.powers_dbm.keys() & self.index.keys():
            power_dbm[self.index[name]] = self.powers_dbm[name]
        return power_dbm

    @cached_property
    def frame_power_dbm(self) -> NDArray[np.float64]:
        """The power of each node's frames, at which `links` hold.

        An emitter's frames bypass its amplifier, or far nodes would choose a parent that cannot hear them.
        """
        return np.where(self.emitters, self.radio.tx_power_dbm, self.carrier_power_dbm)

    def power_mw(self, channel: int) -> csr_array:
        """Received power on `channel`, with senders as rows and listeners as columns."""
        links = self.links.on(channel)
        return csr_array((10 ** (links.rssi_dbm / 10), (links.src, links.dst)), shape=(len(self), len(self)))

    def strong_links(self, channel: int, threshold_dbm: float) -> csr_array:
        """The symmetric boolean matrix of pairs that hear each other both ways at `threshold_dbm` or up."""
        links = self.links.on(channel)
        links = links.take(links.rssi_dbm >= threshold_dbm)
        one_way = csr_array((np.ones(len(links), bool), (links.src, links.dst)), shape=(len(self), len(self)))
        return csr_array(one_way.multiply(one_way.T))


@dataclass(frozen=True, eq=False)
class Tags:
    """Tag `ids[i]` is at `positions_m[i]` or, without a position, beside the node of index `hosts[i]`."""

    ids: tuple[str, ...]
    hosts: NDArray[np.int32]
    notes: tuple[str, ...] = ()
    """What an import left out or decided, for the user to read."""
    positions_m: NDArray[np.float64] | None = None
    """A row of x, y, z for each tag, with NaN for one that is given only by its host."""
    any_host: NDArray[np.bool_] | None = None
    """The tags with a position whose host the scheduler chooses. `hosts` then has the nearest one."""

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def positioned(self) -> NDArray[np.bool_]:
        return np.zeros(len(self), bool) if self.positions_m is None else ~np.isnan(self.positions_m[:, 0])

    def model(self, carrier: CarrierSettings) -> TagModel:
        """The tag model in use. Where the tags differ, it is that of the ones with a position."""
        return "link-budget" if carrier.by_budget(bool(self.positioned.any())) else "threshold"
