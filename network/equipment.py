"""Puts a network's walls, roles and powers into effect on its links and roots."""

from dataclasses import replace

import numpy as np

from ..common.errors import SettingError
from ..radio.propagation import after_gain
from .generators import modelled_links
from .model import Links, Network

DEFAULT_EMITTER_DBM = 20.0
"""Chosen: 100 mW, which common 2.4 GHz front ends give."""
MAX_EMITTER_DBM = 40.0


def equipped(network: Network) -> Network:
    """The network whose links, so far those of an open floor at the radio's power, follow its own fields."""
    if not (network.roles or network.powers_dbm or len(network.walls)):
        return network
    amplified = {name: DEFAULT_EMITTER_DBM for name, role in network.roles.items() if role == "emitter"}
    roots = tuple(np.flatnonzero(network.has_role("root")).tolist()) or network.roots
    network = replace(network, powers_dbm={**amplified, **network.powers_dbm}, roots=roots)
    _check_powers(network)
    if network.radio.model:
        return replace(network, links=modelled_links(network))
    trace = network.trace and replace(network.trace, links=_at_own_power(network.trace.links, network))
    notes = ("measured links already pass the walls, which count only for tags",) * bool(len(network.walls))
    links = _at_own_power(network.links, network)
    return replace(network, links=links, trace=trace, notes=(*network.notes, *notes))


def _check_powers(network: Network) -> None:
    low, high = network.radio.hardware.power_range_dbm
    for name, power_dbm in network.powers_dbm.items():
        is_emitter = network.roles.get(name) == "emitter"
        most = MAX_EMITTER_DBM if is_emitter else high
        if not low <= power_dbm <= most:
            remedy = ", or give it the role emitter" if power_dbm > high and not is_emitter else ""
            raise SettingError(
                "network.tx_power_dbm",
                f"node {name} cannot send at {power_dbm:g} dBm; give it {low:g} to {most:g} dBm{remedy}",
            )


def _at_own_power(links: Links, network: Network) -> Links:
    gain_db = network.frame_power_dbm[links.src] - network.radio.tx_power_dbm
    rssi_dbm, pdr = after_gain(links.rssi_dbm, links.pdr, gain_db, network.radio)
    return replace(links, rssi_dbm=rssi_dbm, pdr=pdr)
