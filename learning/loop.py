"""The one training loop."""

import logging
import math
import signal
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch

from ..common.errors import InputError, TagloomError
from ..common.signals import held
from .checkpoint import TrainingState, arrays_of
from .job import Job, Recipe
from .weights import Weights, read_weights, write_weights

log = logging.getLogger(__name__)
Model = TypeVar("Model", bound=torch.nn.Module)
REPORT_EVERY_S = 10.0


def choose_device(name: str) -> torch.device:
    gpus = torch.cuda.device_count()
    if name == "auto":
        return torch.device("cuda" if gpus else "cpu")
    present = ["cpu", *["cuda"][:gpus], *(f"cuda:{i}" for i in range(gpus))]
    if name not in present:
        raise InputError(f"there is no device {name!r} here; use auto, {', '.join(present)}")
    return torch.device(name)


def learning_rate(recipe: Recipe, step: int) -> float:
    """The rate of update number `step`, counted from 1."""
    fall = (1 + math.cos(math.pi * (step - 1) / recipe.steps)) / 2
    warm = min(1.0, step / max(recipe.warmup_steps, 1))
    return recipe.learning_rate * warm * (recipe.final_rate + (1 - recipe.final_rate) * fall)


def fit(
    kind: str,
    job: Job,
    recipe: Recipe,
    build: Callable[[], Model],
    loss: Callable[[Model, np.random.Generator], torch.Tensor],
    validate: Callable[[Model], float] | None = None,
    data: str = "",
) -> Weights:
    """Train the model that `build` makes, on `choose_device(job.device)`, and write it to `job.out`.

    Args:
        kind: The model's name, which is stored with the weights.
        job: The weight file, the device, the seed, any weights to start from, and whether to resume.
        recipe: The steps, and how the optimiser is driven.
        build: Makes the untrained model.
        loss: Draws one batch with the generator it is given. That generator and torch's are seeded by the
            step, so a resumed run repeats an unbroken one.
        validate: Scores the model, lower being better. Without it the last weights are kept.
        data: Names the training data, if the recipe does not.

    Returns:
        The weights that were written.

    Raises:
        InputError: The weight file exists, a checkpoint is in the way, or the device is unknown.

    Example:
        >>> job = Job("line.safetensors", device="cpu")
        >>> build, loss = lambda: torch.nn.Linear(1, 1), lambda model, rng: model.bias.square().sum()
        >>> sorted(fit("line", job, Recipe(steps=2), build, loss).arrays)
        ['bias', 'weight']
    """
    job.check()
    job.out.parent.mkdir(parents=True, exist_ok=True)
    device = choose_device(job.device)
    torch.manual_seed(job.seed)
    model = build().to(device)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=recipe.weight_decay, fused=True)
    state = TrainingState(kind, job, recipe, data, model, optimiser)
    if job.start:
        first = read_weights(job.start, kind)
        first.load_into(model)
        state.start = first.checksum
    if job.checkpoint.exists():
        state.restore()
    size = sum(parameter.numel() for parameter in model.parameters())
    log.info("training %s (%s parameters) on %s from step %d", kind, f"{size:,}", device, state.step)
    _run(state, lambda rng: loss(model, rng), validate and (lambda: validate(model)))
    notes = state.origin() | {"step": state.best_step, "score": state.best_score}
    weights = Weights(kind, state.settings(), state.best, notes)
    if job.out.exists():
        state.save()
        raise TagloomError(f"{job.out} appeared during training; move it away, and add --resume to finish")
    write_weights(job.out, weights)
    job.checkpoint.unlink(missing_ok=True)
    return weights


def _run(
    state: TrainingState,
    loss: Callable[[np.random.Generator], torch.Tensor],
    validate: Callable[[], float] | None,
) -> None:
    steps, validations = state.recipe.steps, state.recipe.validations
    saved = reported = time.monotonic()
    losses: list[torch.Tensor] = []
    # Ctrl-C and SIGTERM wait until the step ends, so that no checkpoint holds half an update.
    with held([signal.SIGINT, signal.SIGTERM]) as stop:
        while state.step < steps:
            losses.append(_update(state, loss))
            now = time.monotonic()
            score_due = state.step * validations // steps > (state.step - 1) * validations // steps
            save_due = stop.is_set() or now - saved >= state.job.checkpoint_every_s
            if score_due or save_due or now - reported >= REPORT_EVERY_S:
                _report(state, losses, now - reported)
                losses, reported = [], now
            if score_due:
                _keep_if_best(state, validate)
            if save_due:
                state.save()
                saved = time.monotonic()
                if stop.is_set():
                    raise TagloomError(f"stopped at step {state.step}; add --resume to go on from there")


def _update(state: TrainingState, loss: Callable[[np.random.Generator], torch.Tensor]) -> torch.Tensor:
    state.step += 1
    rng = np.random.default_rng([state.job.seed, state.step])
    torch.manual_seed(int(rng.integers(2**63)))
    state.optimiser.param_groups[0]["lr"] = learning_rate(state.recipe, state.step)
    state.optimiser.zero_grad()
    value = loss(rng)
    value.backward()
    torch.nn.utils.clip_grad_norm_(state.optimiser.param_groups[0]["params"], state.recipe.clip_norm)
    state.optimiser.step()
    return value.detach().clone()


def _report(state: TrainingState, losses: list[torch.Tensor], elapsed_s: float) -> None:
    # Losses are read only here, since reading one makes the host wait for the GPU.
    mean = torch.stack(losses).mean().item()
    if not math.isfinite(mean):
        raise TagloomError(f"the loss is {mean} at step {state.step}; lower learning_rate")
    left_s = elapsed_s / len(losses) * (state.recipe.steps - state.step)
    log.info("step %d of %d: loss %.4f, about %.0f s left", state.step, state.recipe.steps, mean, left_s)


def _keep_if_best(state: TrainingState, validate: Callable[[], float] | None) -> None:
    # The loss is from before the update, so it does not show one that has just overflowed.
    if not all(parameter.isfinite().all() for parameter in state.model.parameters()):
        raise TagloomError(f"the weights are not finite at step {state.step}; lower learning_rate")
    score = None
    if validate:
        state.model.eval()
        with torch.no_grad():
            score = float(validate())
        state.model.train()
        log.info("step %d: validation score %.4f", state.step, score)
        if not math.isfinite(score):  # no later score would compare as better
            raise TagloomError(f"the validation score is {score} at step {state.step}; lower learning_rate")
    if score is None or state.best_score is None or score <= state.best_score:
        state.best, state.best_step, state.best_score = arrays_of(state.model.state_dict()), state.step, score
