"""The larger, labelled networks that refine a model: their batches, and whole problems for validation."""

import logging
from collections.abc import Sequence
from contextlib import closing
from functools import partial

import numpy as np
import torch
from scipy.sparse import csr_array

from ...common.errors import TagloomError
from ...common.workers import WorkerFailure, in_process_if_alone
from ..problem import Problem
from .batches import GraphBatch
from .features import for_ids, positional_encoding, ranked_features, shuffled_ids
from .large_labels import SIZES, LabelledStage, draw_links, draw_stages, draw_tags, problem_of
from .recipe import RobustGanttRecipe

log = logging.getLogger(__name__)
TRAINING_STREAM, VALIDATION_STREAM = 4, 5  # `batches` has 1 to 3
CHUNK_NETWORKS = 250


class LargeBatches:
    """Labels `recipe.large_networks` networks. The result does not depend on `workers`."""

    def __init__(
        self,
        graphs: Sequence[csr_array],
        recipe: RobustGanttRecipe,
        device: torch.device,
        workers: int | None,
    ) -> None:
        self.recipe, self.device = recipe, device
        numbers = range(recipe.large_networks)
        chunks = [numbers[start : start + CHUNK_NETWORKS] for start in numbers[::CHUNK_NETWORKS]]
        made: dict[int, list[LabelledStage]] = {}
        with closing(
            in_process_if_alone(partial(_label, graphs, recipe.data_seed), chunks, workers)
        ) as results:
            for number, stages in results:
                if isinstance(stages, WorkerFailure):
                    raise TagloomError(f"could not label the large networks: {stages.message}")
                made[number] = stages
                log.info("labelled %d of %d large networks", sum(len(chunks[n]) for n in made), len(numbers))
        self.by_size: dict[int, list[LabelledStage]] = {}
        for number in sorted(made):
            for stage in made[number]:
                self.by_size.setdefault(len(stage.left), []).append(stage)

    def draw(self, rng: np.random.Generator) -> tuple[GraphBatch, list[LabelledStage]]:
        """Stages of one size, so that none needs padding, with their ids shuffled."""
        nodes = int(rng.choice(list(self.by_size)))
        pool, count = self.by_size[nodes], max(1, round(self.recipe.large_batch / nodes))
        stages = [pool[i] for i in rng.integers(len(pool), size=count)]
        links = torch.tensor(np.stack([stage.links for stage in stages]), device=self.device)
        features = torch.stack(
            [
                ranked_features(stage.left, *shuffled_ids(stage.left, np.arange(nodes), rng))
                for stage in stages
            ]
        ).to(self.device)
        encoding = for_ids(
            positional_encoding(links, self.recipe.encoding), features[..., 1], self.recipe.encoding
        )
        return GraphBatch(links, features, encoding), stages


def _label(graphs: Sequence[csr_array], data_seed: int, numbers: range) -> list[LabelledStage]:
    stages = []
    for number in numbers:
        rng = np.random.default_rng([data_seed, number, TRAINING_STREAM])
        stages += draw_stages(SIZES[number % len(SIZES)], rng, graphs)
    return stages


def large_validation_problems(graphs: Sequence[csr_array], recipe: RobustGanttRecipe) -> list[Problem]:
    """Other networks of the same kinds, at the largest size."""
    rng = np.random.default_rng([recipe.data_seed, 0, VALIDATION_STREAM])
    networks = [draw_links(max(SIZES), rng, graphs) for _ in range(recipe.validation_networks)]
    return [problem_of(links, draw_tags(links, rng)) for links in networks]
