"""Sets of nodes as the bits of an integer, so that one operation treats all their members."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .addresses import NodeIndex

NodeSet: TypeAlias = int
"""Bit `i` is set if the node with index `i` is a member."""
NO_MEMBER = -1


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


def sets_by_owner(owners: NDArray, owned: NDArray, nodes: int) -> list[tuple[NodeIndex, NodeSet]]:
    """Each node that occurs in `owners`, with the set of the nodes at the same places in `owned`."""
    distinct, places = np.unique(owners, return_inverse=True)
    table = np.zeros((len(distinct), (nodes + 7) // 8), np.uint8)
    np.bitwise_or.at(table, (places, owned >> 3), (1 << (owned & 7)).astype(np.uint8))
    return [
        (owner, int.from_bytes(row.data, "little"))
        for owner, row in zip(distinct.tolist(), table, strict=True)
    ]


def packed(bits: NodeSet, nodes: int) -> bytes:
    """A set of nodes below `nodes`, in the form that compiled code can test with `is_member`."""
    return bits.to_bytes((nodes + 7) // 8, "little")


def is_member(packed_set: NDArray[np.uint8], node: NodeIndex) -> bool:
    return packed_set[node >> 3] >> (node & 7) & 1 == 1


def next_member(packed_set: NDArray[np.uint8], node: NodeIndex) -> NodeIndex:
    """The lowest from `node` on, or `NO_MEMBER`."""
    while node >> 3 < len(packed_set):
        if is_member(packed_set, node):
            return node
        node = node + 1 if packed_set[node >> 3] else (node | 7) + 1
    return NO_MEMBER
