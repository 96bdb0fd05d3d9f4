"""The loss of both models, and `tagloom train`'s way in."""

import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...common.errors import InputError
from ...learning.job import Job
from ...learning.loop import choose_device, fit
from ...learning.weights import Weights, read_weights
from ...network.model import Network
from ..baselines.heuristics import tagalong
from ..problem import Problem
from ..training_networks import carrier_graphs, fingerprint
from .batches import GRAPHS_IN_ROW, Batches, GraphBatch, validation_problems
from .dataset import generate
from .inference import IncompleteSchedule, schedule
from .large_batches import LargeBatches, large_validation_problems
from .large_labels import LabelledStage, nearest_slot
from .model import Gantt, attention_mask
from .recipe import CARRIER, SHAPE, DeepGanttRecipe, RobustGanttRecipe

__all__ = ["DeepGanttRecipe", "RobustGanttRecipe", "train"]

VALIDATION_BATCHES = 8
VALIDATION_RETRIES = 20
_TINY = 1e-6


def train(job: Job, recipe: RobustGanttRecipe, networks: Sequence[Network] = ()) -> Weights:
    """Label pieces of `networks`, or of generated ones, and fit the model that `recipe` describes.

    Args:
        job: The weight file, the device, the seed, any weights to start from, and whether to resume.
        recipe: A `RobustGanttRecipe` or a `DeepGanttRecipe`.
        networks: Your own networks to train on.

    Returns:
        The weights, which are written to `job.out` already.

    Raises:
        InputError: The weight file exists, a checkpoint is in the way, the device is unknown, or the weights
            to start from have another shape.

    Example:
        >>> tiny = DeepGanttRecipe(
        ...     steps=1, validations=1, blocks=1, batch=8, instances=20, validation_networks=1
        ... )
        >>> train(Job("tiny.safetensors", device="cpu"), tiny).notes["step"]
        1
    """
    job.check()
    if job.start:
        _require_same_shape(job.start, recipe)
    device, graphs = choose_device(job.device), carrier_graphs(networks)
    folder = job.data or job.out.with_name(f"{job.out.name}.data")
    batches = Batches(generate(folder, recipe, graphs, job.workers), graphs, recipe, device)
    large = LargeBatches(graphs, recipe, device, job.workers) if recipe.large_networks else None
    problems = (large_validation_problems if large else validation_problems)(graphs, recipe)

    @cache
    def objective(model: Gantt) -> Any:
        if device.type != "cuda" or large:  # large networks are labelled on the CPU, in mid-step
            return TrainingLoss(model)
        # A step is a thousand small kernels, so launching them one by one would take most of its time.
        warnings.filterwarnings("ignore", "The AccumulateGrad node's stream")
        with torch.random.fork_rng([device]):
            return torch.cuda.make_graphed_callables(TrainingLoss(model), batches.draw(held_out=False))

    def loss(model: Gantt, rng: np.random.Generator) -> Tensor:
        value = objective(model)(*batches.draw(held_out=False))
        return value + TrainingLoss(model).on_large(*large.draw(rng)) if large else value

    def validate(model: Gantt) -> float:
        torch.manual_seed(recipe.data_seed)
        losses = [TrainingLoss(model)(*batches.draw(held_out=True)).item() for _ in range(VALIDATION_BATCHES)]
        return float(np.mean(losses) + np.mean([_carrier_ratio(model, problem) for problem in problems]))

    return fit(recipe.kind, job, recipe, lambda: Gantt(recipe), loss, validate, fingerprint(graphs))


def _require_same_shape(start: Path, recipe: RobustGanttRecipe) -> None:
    stored = read_weights(start, recipe.kind).recipe
    for name in SHAPE:
        if stored.get(name) != getattr(recipe, name):
            raise InputError(
                f"{start} has {name} = {stored.get(name)!r}, not {getattr(recipe, name)!r}; "
                "keep its value, or train from random weights"
            )


def _carrier_ratio(model: Gantt, problem: Problem) -> float:
    """The model's carriers over TagAlong's. The loss alone goes on falling while this gets worse."""
    try:
        carriers = sum(len(slot.carriers) for slot in schedule(problem, model, 0, VALIDATION_RETRIES).slots)
    except IncompleteSchedule:
        carriers = len(problem.tags)
    return carriers / sum(len(slot.carriers) for slot in tagalong(problem, 0))


class TrainingLoss(torch.nn.Module):
    """Cross-entropy weighted toward carriers, plus the penalty on the larger networks."""

    def __init__(self, model: Gantt) -> None:
        super().__init__()
        self.model = model
        weights = [1.0, 1.0, model.recipe.carrier_weight]
        self.class_weights = torch.tensor(weights, device=next(model.parameters()).device)

    def forward(self, roles: Tensor, *tensors: Tensor) -> Tensor:
        small, large = GraphBatch(*tensors[:3]), GraphBatch(*tensors[3:])
        rows = len(roles) // GRAPHS_IN_ROW
        inputs, links = self._inputs(small), _side_by_side(small.links)
        inputs = inputs.reshape(rows, -1, inputs.shape[-1])
        if len(large.links):
            inputs, links = torch.cat([inputs, self._inputs(large)]), torch.cat([links, large.links])
        scores = self.model(inputs, attention_mask(links))
        loss = self._cross_entropy(scores[:rows], roles, small)
        return loss + self._penalty(scores[rows:], large) if len(large.links) else loss

    def on_large(self, batch: GraphBatch, stages: Sequence[LabelledStage]) -> Tensor:
        """Both terms on large, labelled networks, against the least slots nearest to the model's own."""
        scores = self.model(self._inputs(batch), attention_mask(batch.links))
        emit_chances = scores.detach().softmax(-1)[..., CARRIER].cpu().numpy()
        roles = torch.tensor(np.stack(list(map(nearest_slot, stages, emit_chances))), device=scores.device)
        return self._cross_entropy(scores, roles, batch) + self._penalty(scores, batch)

    def _cross_entropy(self, scores: Tensor, roles: Tensor, batch: GraphBatch) -> Tensor:
        weights = self.class_weights[roles] * batch.links.any(-1)
        errors = torch.nn.functional.cross_entropy(scores.flatten(0, 1), roles.flatten(), reduction="none")
        return (errors * weights.flatten()).sum() / weights.sum()

    def _penalty(self, scores: Tensor, batch: GraphBatch) -> Tensor:
        recipe = self.model.recipe
        penalty = constraint_penalty(scores * recipe.sharpness, batch.links, batch.features[..., 0] > 0)
        return recipe.constraint_weight * penalty

    def _inputs(self, batch: GraphBatch) -> Tensor:
        return torch.cat([batch.features, self.model.learned_encoding(batch.encoding, batch.links)], dim=-1)


def _side_by_side(links: Tensor) -> Tensor:
    """Each `GRAPHS_IN_ROW` graphs as one graph of as many components."""
    same = torch.eye(GRAPHS_IN_ROW, dtype=torch.bool, device=links.device)[:, None, :, None]
    return (links.unflatten(0, (-1, GRAPHS_IN_ROW))[:, :, :, None] & same).flatten(3).flatten(1, 2)


def constraint_penalty(scores: Tensor, links: Tensor, has_tags: Tensor) -> Tensor:
    """The mean negative log-chance that a node breaks no rule, if each drew its role from its scores.

    A node reads exactly when it has tags and hears one carrier (Eq. 6.8, 6.10). Doing nothing would satisfy
    that, so a host with tags also needs a reader within two hops. Nothing here rewards saving carriers.
    """
    idle, reads, emits = scores.softmax(-1).clamp(_TINY, 1 - _TINY).unbind(-1)
    neighbours = links.float()
    silent = (-emits).log1p()[..., None]
    hears_one = ((neighbours @ silent).exp() * (neighbours @ (emits[..., None] / silent.exp())))[..., 0]
    can_read = hears_one.clamp(max=1) * has_tags
    obeys = emits + reads * can_read + idle * (1 - can_read)
    near = (neighbours @ neighbours + neighbours > 0).float()
    starved = (near @ (-reads * has_tags).log1p()[..., None]).exp()[..., 0] * has_tags
    return -((obeys + _TINY).log() + (1 - starved + _TINY).log()).mean()
