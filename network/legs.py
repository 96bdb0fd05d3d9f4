"""The two legs of a read, for a tag with a position: from the carrier's node, and to the host.

Both follow from distance, floors and walls. The carrier's leg also shares the fate of the link from the
carrier's node to the host, which is close by: its shadowing, its fading, and whatever a measurement or a
trace says of it. So the carrier at a tag is the carrier at its host, moved by what the geometry makes of the
step from host to tag. A controller can work that out from the links that it measures and the positions that
it is told, and the simulator from the power on the air.

A leg loses the radio model's mean, but never less than free space, and its walls. A unit disk gives free
space within its range. For the carrier's node to hear the host's request, their link must reach
`threshold_dbm` both ways, or 10 dB less where there are emitters.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..radio import propagation
from ..radio.propagation import Floats, RadioPaths
from ..radio.settings import RadioSettings
from ..radio.tag import CarrierSettings
from .model import Network, Tags
from .walls import Walls

Indices = NDArray[np.integer]

# Chosen: a request at -85 dBm is still 10 dB above the level at which a carrier's node senses it.
EMITTER_LINK_BELOW_DB = 10.0
_DISTANCES_M = np.geomspace(propagation.NEAREST_M, 1e5, 1000)  # a reach is rounded up to one of these
_NONE = np.zeros(1)
_ALONG_X = RadioPaths(np.zeros((1, 3)), np.outer(_DISTANCES_M, [1, 0, 0]), _DISTANCES_M, _NONE, _NONE)


@dataclass(frozen=True, eq=False)
class PathLosses:
    """Mean losses between points, which come as rows of x, y, z."""

    radio: RadioSettings
    walls: Walls
    channel: int

    def leg_db(self, nodes_m: Floats, tags_m: Floats) -> Floats:
        """From nodes to tags. It is infinite beyond the range of a model that has one."""
        return self.open_leg_db(nodes_m, tags_m) + self.walls.between(nodes_m, tags_m)

    def open_leg_db(self, nodes_m: Floats, tags_m: Floats) -> Floats:
        """As `leg_db` without walls, which is quicker and never more."""
        paths = self._paths(nodes_m, tags_m)
        return self._within_range(propagation.leg_loss_db(paths, self.radio, self.channel), paths.distance_m)

    def link_db(self, a_m: Floats, b_m: Floats) -> Floats:
        """Between nodes, as the network's model has it. Measured links are taken to fall off as legs do."""
        if self.radio.model is None:
            return self.leg_db(a_m, b_m)
        return self._model.loss_db(self._paths(a_m, b_m), self.radio) + self.walls.between(a_m, b_m)

    def in_range(self, a_m: Floats, b_m: Floats) -> NDArray[np.bool_]:
        return np.isfinite(self._within_range(np.zeros(len(a_m)), self._paths(a_m, b_m).distance_m))

    def reach_m(self, loss_db: Floats | float) -> Floats:
        """How far a leg can be, on one open floor, with at most this loss."""
        open_db = propagation.leg_loss_db(_ALONG_X, self.radio, self.channel)
        return self._furthest_m(open_db, loss_db)

    def link_reach_m(self, loss_db: float) -> float:
        """How far a link can be, on one open floor, with at most this loss."""
        mean_db = self._model.loss_db(_ALONG_X, self.radio)
        return float(self._furthest_m(mean_db, loss_db))

    def _furthest_m(self, losses_db: Floats, loss_db: Floats | float) -> Floats:
        beyond = np.searchsorted(self._within_range(losses_db, _DISTANCES_M), loss_db, side="right")
        return _DISTANCES_M[np.minimum(beyond, len(_DISTANCES_M) - 1)]

    @property
    def _model(self) -> propagation.Propagation:
        return propagation.model_of(self.radio)

    def _paths(self, a_m: Floats, b_m: Floats) -> RadioPaths:
        step_m, height_m = a_m - b_m, self.radio.floor_height_m
        counts_floors = self.radio.floor_loss_db or isinstance(self._model, propagation.OwnPropagation)
        floors = abs(a_m[:, 2] // height_m - b_m[:, 2] // height_m) if counts_floors else _NONE
        return RadioPaths(a_m, b_m, np.sqrt(np.einsum("ij,ij->i", step_m, step_m)), floors, _NONE)

    def _within_range(self, loss_db: Floats, distance_m: Floats) -> Floats:
        if self._model.has_edge:
            return np.where(distance_m > self._model.reach_m(self.radio) * (1 + 1e-9), np.inf, loss_db)
        return loss_db


@dataclass(frozen=True, eq=False)
class Legs:
    """The legs between a network's nodes and its tags, both by index."""

    paths: PathLosses
    carrier: CarrierSettings
    nodes_m: Floats
    tags_m: Floats
    """NaN for a tag that is simply beside its host."""
    host_power_dbm: Floats
    """What each node sends its interrogations at."""

    @classmethod
    def of(cls, network: Network, tags: Tags, carrier: CarrierSettings) -> "Legs":
        def known(positions_m: Floats | None, count: int) -> Floats:
            return np.full((count, 3), np.nan) if positions_m is None else positions_m.copy()

        paths = PathLosses(network.radio, network.walls, carrier.reply_channel)
        nodes_m, tags_m = known(network.positions_m, len(network)), known(tags.positions_m, len(tags))
        return cls(paths, carrier, nodes_m, tags_m, network.frame_power_dbm)

    def by_budget(self, tags: Indices) -> NDArray[np.bool_]:
        return self.carrier.by_budget(~np.isnan(self.tags_m[tags, 0]))

    def host_leg_db(self, hosts: Indices, tags: Indices) -> Floats:
        loss_db = self.paths.leg_db(self.nodes_m[hosts], self.tags_m[tags])
        return np.where(np.isnan(loss_db), self.carrier.beside_loss_db, loss_db)

    def needed_dbm(self, hosts: Indices, tags: Indices) -> Floats:
        """The weakest carrier at each tag with which its partner in `hosts` can read it."""
        loss_db = self.host_leg_db(hosts, tags)
        return self.carrier.needed_dbm(loss_db, self.host_power_dbm[hosts], self.by_budget(tags))

    def step_db(self, carriers: Indices, hosts: Indices, tags: Indices) -> Floats:
        """How much stronger each carrier is at the tag than at the host.

        Without positions it is as strong.
        """
        from_m = self.nodes_m[carriers]
        step_db = self.paths.link_db(from_m, self.nodes_m[hosts]) - self.paths.leg_db(
            from_m, self.tags_m[tags]
        )
        return np.where(np.isnan(step_db), 0.0, step_db)


def amplifier_db(network: Network, carrier: CarrierSettings) -> Floats:
    """How much stronger each node's carrier is than its frames."""
    return network.carrier_power_dbm - network.frame_power_dbm + carrier.emitter_gain_dbi * network.emitters


def links_decide(network: Network, tags: Tags) -> bool:
    """Whether one level, which a link must reach both ways, says who serves whom, as in the thesis."""
    return not network.powers_dbm and not tags.positioned.any()


def link_floor_dbm(network: Network, tags: Tags, carrier: CarrierSettings) -> float:
    """What the link between a host and its carrier's node must reach both ways, at the power of frames.

    Where more than the link decides, this only makes sure that the node hears the host ask for the carrier.
    """
    required_dbm = carrier.required_dbm(network.radio.tx_power_dbm)
    if links_decide(network, tags):
        return required_dbm
    return min(required_dbm, carrier.threshold_dbm - EMITTER_LINK_BELOW_DB * bool(network.emitters.any()))
