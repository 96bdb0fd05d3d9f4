"""The policies, each as the rule that it gives the links of a graph.

Under `gcn`, a link contends when z0 x utility is above z1 x the global threshold, and z0 x utility is its
weight. Z is the paper's one convolution, with the normalised Laplacian and a leaky ReLU.

Uneven cut-offs starve the links that get high ones, so with queues `gnn` adds turns, which need no message:

1. One turn after it has won, a link contends if its utility is above its cut-off.
2. Two turns after it has won, it contends until it wins.
3. A winner that sent less than half its queue goes on contending, so that turns do not cap its throughput.

Links that won together do not conflict, and their turns fall together. A turn lasts, rounded to slots,

    longest_turn x (1 - keep)^(1/4)

`longest_turn` is 8 for the paper's traffic. On a network it is the period over twice the depth of the tree.
"""

from typing import Any, get_args

import numpy as np

from ..common.errors import InputError
from ..learning.weights import Weights, misfit
from .graphs import ConflictGraph
from .models import gcn, gnn
from .settings import PolicyName
from .slot import Rule
from .utility import BENCHMARK, Utilities

KEEP_POLICIES = ("gnn", "gnn-cutoffs", "turns")
"""Their knob is the share of utility to keep. That of the others is a cut-off quantile."""
LONGEST_TURN_SLOTS = 8
"""Suits the paper's traffic, in which two such turns bring a link about one slot's worth of packets."""


def make_rule(
    policy: PolicyName,
    graph: Any,
    knob: float = 0.0,
    *,
    utilities: Utilities = BENCHMARK,
    longest_turn: float = LONGEST_TURN_SLOTS,
    weights: Weights | None = None,
) -> Rule:
    """Say when each link of `graph` contends under `policy`.

    Args:
        policy: The policy's name, as in a scenario's `sparsify.policies`.
        graph: A networkx graph, an adjacency matrix or a `ConflictGraph`.
        knob: The share of utility to keep for `gnn`, `gnn-cutoffs` and `turns`; otherwise the cut-off
            quantile.
        utilities: The distribution of utilities, which turns quantiles into thresholds.
        longest_turn: In slots, for the policies that take turns.
        weights: A model in place of the shipped one.

    Returns:
        The rule, for `run_queues`.

    Raises:
        InputError: The policy is unknown, or the knob is out of range.

    Example:
        >>> import networkx as nx
        >>> make_rule("threshold", nx.path_graph(3), 0.5).threshold.shape
        (3,)
    """
    if policy not in get_args(PolicyName):
        raise InputError(f"there is no policy {policy!r}; use {', '.join(get_args(PolicyName))}")
    graph = ConflictGraph.of(graph)
    zeros, ones = np.zeros(len(graph)), np.ones(len(graph))
    if policy in KEEP_POLICIES:
        gnn.check_keep(knob)
        threshold = zeros if policy == "turns" else utilities.threshold(gnn.cutoffs(graph, knob, weights))
        turn = 0 if policy == "gnn-cutoffs" else round(longest_turn * (1 - knob) ** 0.25)
        return Rule(threshold, ones, turn=turn)
    if not 0 <= knob < 1:
        raise InputError(f"the cut-off is {knob}; use a quantile from 0 to below 1")
    if policy == "threshold":
        return Rule(zeros + utilities.threshold(knob), ones)
    if policy == "history":
        return Rule(zeros, ones, history_cutoff=float(knob))
    if policy == "gcn":
        theta = (weights or gcn.shipped_weights()).arrays.get("theta")
        if theta is None or theta.shape != (2, 2):
            raise misfit(gcn.KIND)
        z = gcn.link_parameters(theta, gcn.features(graph))
        return Rule(*gcn.threshold_and_gain(z, float(utilities.threshold(knob))))
    return Rule(zeros, ones)
