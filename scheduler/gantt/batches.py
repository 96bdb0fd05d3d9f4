"""Batches for training, drawn on the device from torch's generator."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from ..problem import Problem
from .dataset import Instances, cut_piece, generated_graph
from .features import for_ids, node_features, positional_encoding
from .recipe import READER, RobustGanttRecipe

GRAPHS_IN_ROW = 8
"""Small graphs are laid side by side, to fill the attention kernel. An unlabelled network fills a row."""
VALIDATION_SHARE = 0.2
UNLABELLED_NETWORKS = 400


class GraphBatch(NamedTuple):
    links: Tensor
    features: Tensor
    encoding: Tensor


class Batches:
    def __init__(
        self,
        instances: Instances,
        graphs: Sequence[csr_array],
        recipe: RobustGanttRecipe,
        device: torch.device,
    ) -> None:
        self.recipe, self.device = recipe, device
        self.links, self.hosts, self.roles = (
            torch.tensor(array, device=device)
            for array in (instances.links, instances.hosts, instances.roles)
        )
        slots = self.roles.any(-1).nonzero()
        held_out = slots[:, 0] < VALIDATION_SHARE * len(self.roles)
        self.slots = {True: slots[held_out], False: slots[~held_out]}
        wanted = recipe.constraint_weight and not recipe.large_networks
        count = min(UNLABELLED_NETWORKS, recipe.instances) if wanted else 0
        self.large = torch.tensor(_large_graphs(graphs, recipe, count, stream=1), device=device)
        self.large_encoding = positional_encoding(self.large, recipe.encoding)

    def draw(self, held_out: bool) -> tuple[Tensor, ...]:
        """The labels, then the labelled batch, then the unlabelled one."""
        small, roles = self.labelled(held_out)
        return roles, *small, *self.unlabelled()

    def labelled(self, held_out: bool) -> tuple[GraphBatch, Tensor]:
        """Slots of optimal schedules: what was left to read before each, and its roles."""
        slots, count = self.slots[held_out], -(-self.recipe.batch // GRAPHS_IN_ROW) * GRAPHS_IN_ROW
        instance, slot = slots[torch.randint(len(slots), (count,), device=self.device)].T
        links, roles = self.links[instance], self.roles[instance]
        nodes, tags = (torch.arange(size, device=self.device) for size in (links.shape[1], roles.shape[1]))
        done = ((roles == READER) & (tags < slot[:, None])[..., None]).sum(1)
        hosted = self.hosts[instance][..., None] == nodes
        unread = hosted & (hosted.cumsum(1) > done[:, None])
        left, lowest = unread.sum(1), unread.byte().argmax(1)
        tag_ranks = ((lowest[:, None] < lowest[..., None]) & (left > 0)[:, None]).sum(-1)
        node_ids = _spread(nodes.expand_as(left), links.any(-1))
        features = node_features(left, node_ids, _spread(tag_ranks, left > 0))
        batch = GraphBatch(links, features, positional_encoding(links, self.recipe.encoding))
        return batch, self.roles[instance, slot].long()

    def unlabelled(self) -> GraphBatch:
        """Larger networks at any stage of a schedule: from 0.2 to 20 tags a node, some hosts done."""
        count = self.recipe.unlabelled_batch if len(self.large) else 0
        chosen = torch.randint(max(len(self.large), 1), (count,), device=self.device)
        links = self.large[chosen]
        density, kept = torch.rand(2, count, 1, device=self.device)
        node_ids, tag_ids, waiting = torch.rand(3, *links.shape[:2], device=self.device)
        left = torch.poisson((0.2 * 100**density).expand_as(waiting)) * (waiting < 1.5 * kept) * links.any(-1)
        encoding = for_ids(self.large_encoding[chosen], node_ids, self.recipe.encoding)
        return GraphBatch(links, node_features(left, node_ids, tag_ids), encoding)


def _spread(ranks: Tensor, present: Tensor) -> Tensor:
    """Ids in the order of `ranks`, at random distances, as neighbours' ids are in a large network."""
    sums = torch.empty(len(ranks), ranks.shape[1] + 1, device=ranks.device).exponential_().cumsum(1)
    return sums.gather(1, ranks) / sums.gather(1, present.sum(1, keepdim=True)) * present


def validation_problems(graphs: Sequence[csr_array], recipe: RobustGanttRecipe) -> list[Problem]:
    """Networks of the unlabelled size, with 2 or 5 tags a node, for whole schedules."""
    problems, rng = [], np.random.default_rng([recipe.data_seed, 0, 3])
    for number, links in enumerate(_large_graphs(graphs, recipe, recipe.validation_networks, stream=2)):
        linked = np.flatnonzero(links.any(-1))
        hosts = rng.choice(linked, len(linked) * (2, 5)[number % 2]).astype(np.int32)
        nodes, tags = (tuple(map(str, range(len(items)))) for items in (links, hosts))
        problems.append(Problem(nodes, tags, hosts, csr_array(links)))
    return problems


def _large_graphs(
    graphs: Sequence[csr_array], recipe: RobustGanttRecipe, count: int, stream: int
) -> np.ndarray:
    nodes, rng = GRAPHS_IN_ROW * recipe.max_nodes, np.random.default_rng([recipe.data_seed, 0, stream])
    large = np.zeros((count, nodes, nodes), bool)
    for links in large:
        if graphs:
            graph = graphs[int(rng.integers(len(graphs)))]
        else:
            # Half have the generator's own density. The others reach a mean degree near 25, as testbeds do.
            graph = generated_graph(
                int(rng.integers(nodes // 2, 3 * nodes // 2)), rng, max(50, rng.uniform(0, 100))
            )
        cut_piece(graph, nodes, rng, links)
    return large
