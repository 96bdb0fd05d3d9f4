"""Scheduling slot by slot: score the nodes, decode a slot, and if there is none shuffle and retry."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...common.errors import InputError, TagloomError
from ...common.limits import check_limit
from ...learning.loop import choose_device
from ...learning.weights import read_weights
from ..draft import Draft, slots_from_arrays
from ..problem import Problem
from .decoding import Indices, masked_slot, valid_slot
from .features import for_ids, positional_encoding, ranked_features, shuffled_ids
from .model import Gantt, attention_mask, edge_list
from .recipe import CARRIER, RECIPES, Decoding

MAX_NODES = 2000
DENSE_ABOVE = 0.02
"""The share of pairs that must be linked for a masked matrix to be faster than a list of edges."""


class IncompleteSchedule(TagloomError):
    """The model found no valid slot within its retries. The thesis counts this against S_corr."""


def load_model(kind: str, path: Path | str | None = None) -> Gantt:
    """The model in `path`, or the shipped one."""
    path = Path(__file__).with_name(f"{kind}.safetensors") if path is None else Path(path).resolve()
    return _load(kind, path, path.is_file() and path.stat().st_mtime_ns)


@lru_cache(maxsize=2)
def _load(kind: str, path: Path, _changed_ns: int) -> Gantt:
    weights = read_weights(path, kind)
    try:
        model = Gantt(RECIPES[kind](**weights.recipe))
    except TypeError as error:
        raise InputError(f"{path} has a recipe that this version cannot read; train it again") from error
    weights.load_into(model)
    return model.to(choose_device("auto")).eval()


@torch.inference_mode()
def schedule(
    problem: Problem, model: Gantt, seed: int, retries: int, decoding: Decoding | None = None
) -> Draft:
    """Each slot is first tried with the problem's own order of nodes and tags, which are their priorities."""
    recipe = model.recipe if decoding is None else replace(model.recipe, decoding=decoding)
    kind = recipe.kind
    check_limit(f"nodes for `{kind}`", len(problem.nodes), MAX_NODES)
    if not isinstance(retries, int) or retries < 0:
        raise InputError(f"retries is {retries!r}; use a whole number, 0 or more")
    classifier, rng = _Classifier(model, problem), np.random.default_rng(seed)
    left, ends = problem.demand.copy(), np.cumsum(problem.demand)
    reads: list[tuple[Indices, Indices, Indices]] = []
    shuffles = 0

    def decode(node_ids: Indices, lowest_tags: NDArray[np.number]) -> tuple[Indices, Indices] | None:
        scores = classifier.scores(left, node_ids, lowest_tags)
        if recipe.decoding == "masked":
            return masked_slot(problem, left, scores.softmax(-1)[:, CARRIER].numpy())
        return valid_slot(problem, left, scores.argmax(-1).numpy())

    while left.any():
        node_ids = np.arange(len(left))
        tag_ids = problem.queue[np.minimum(ends - left, ends[-1] - 1)]
        lowest, attempts = tag_ids, 0
        while not (found := decode(node_ids, lowest)):
            if (attempts := attempts + 1) > retries:
                raise IncompleteSchedule(
                    f"{kind} found no valid slot {len(reads)} in {retries} retries, with {left.sum()} of "
                    f"{ends[-1]} tags unread; allow more retries, or set decoding=masked, which cannot fail"
                )
            node_ids, lowest = shuffled_ids(left, node_ids, rng)
        readers, carriers = found
        reads.append((tag_ids[readers], np.full(len(readers), len(reads)), carriers))
        left[readers] -= 1
        shuffles += attempts
    slots = slots_from_arrays(problem, *map(np.concatenate, zip(*reads, strict=True)))
    return Draft(slots, notes=(f"{kind} shuffled the ids {shuffles} times",) if shuffles else ())


class _Classifier:
    """The model on one network."""

    def __init__(self, model: Gantt, problem: Problem) -> None:
        self.model, self.device = model, next(model.parameters()).device
        links = torch.tensor(problem.links.toarray(), device=self.device)[None]
        self.encoding = model.learned_encoding(positional_encoding(links, model.recipe.encoding), links)
        dense = problem.links.nnz > DENSE_ABOVE * links.numel()
        self.edges = attention_mask(links) if dense else edge_list(links)

    def scores(self, left: NDArray[np.int64], node_ids: Indices, lowest_tags: NDArray[np.number]) -> Tensor:
        """By node and role, on the CPU."""
        features = ranked_features(left, node_ids, lowest_tags).to(self.device)[None]
        encoding = for_ids(self.encoding, features[..., 1], self.model.recipe.encoding)
        return self.model(torch.cat([features, encoding], dim=-1), self.edges)[0].cpu()
