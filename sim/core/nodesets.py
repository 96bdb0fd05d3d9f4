"""Sets of nodes as the bits of an integer, so that one operation treats a whole slot's listeners."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .addresses import NodeIndex

NodeSet: TypeAlias = int
"""Bit `i` is set if the node with index `i` is a member."""


def node_set(nodes: Iterable[NodeIndex]) -> NodeSet:
    bits = 0
    for node in nodes:
        bits |= 1 << int(node)
    return bits


def members(bits: NodeSet) -> list[NodeIndex]:
    nodes = []
    while bits:
        node = bits.bit_length() - 1
        nodes.append(node)
        bits ^= 1 << node
    return nodes


def member_flags(bits: NodeSet, nodes: int) -> NDArray[np.bool_]:
    """For each of so many nodes, whether it is a member."""
    packed = np.frombuffer(bits.to_bytes((nodes + 7) // 8, "little"), np.uint8)
    return np.unpackbits(packed, count=nodes, bitorder="little").view(bool)


def all_members(sets: Sequence[NodeSet], nodes: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Every (position in `sets`, member), as two arrays. The sets hold only nodes below `nodes`."""
    width = (nodes + 7) // 8
    table = np.frombuffer(b"".join([bits.to_bytes(width, "little") for bits in sets]), np.uint8)
    filled = np.flatnonzero(table != 0)
    ones = np.flatnonzero(np.unpackbits(table[filled], bitorder="little").view(bool))
    position, byte = np.divmod(filled[ones >> 3], width)
    return position, byte * 8 + (ones & 7)
