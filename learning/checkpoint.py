"""All that a run needs to go on exactly where it stopped, in one weight file."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from numpy.typing import NDArray

from ..common.errors import InputError
from .job import Job, Recipe
from .weights import Weights, read_weights, write_weights

Arrays = dict[str, NDArray[Any]]


def arrays_of(tensors: dict[str, torch.Tensor]) -> Arrays:
    return {name: tensor.detach().cpu().contiguous().numpy().copy() for name, tensor in tensors.items()}


def _as_stored(recipe: Recipe) -> dict[str, Any]:
    return json.loads(json.dumps(asdict(recipe), default=str))


@dataclass
class TrainingState:
    kind: str
    job: Job
    recipe: Recipe
    data: str
    """Names the training data, so that a run is not resumed on other data."""
    model: torch.nn.Module
    optimiser: torch.optim.Optimizer
    start: int | None = None
    """The checksum of the weights that the run started from, if they were not random."""
    step: int = 0
    best: Arrays = field(default_factory=dict)
    best_step: int = 0
    best_score: float | None = None

    def settings(self) -> dict[str, Any]:
        """The recipe as it reads back from a file."""
        return _as_stored(self.recipe)

    def origin(self) -> dict[str, Any]:
        """What decides the weights, beside the recipe."""
        return {"seed": self.job.seed, "data": self.data, "start": self.start}

    def save(self) -> None:
        groups = {"model": arrays_of(self.model.state_dict()), "best": self.best}
        groups |= {f"adam{i}": arrays_of(own) for i, own in self.optimiser.state_dict()["state"].items()}
        arrays = {f"{group}/{name}": array for group, own in groups.items() for name, array in own.items()}
        notes = self.origin() | {
            "step": self.step,
            "best_step": self.best_step,
            "best_score": self.best_score,
        }
        write_weights(self.job.checkpoint, Weights(f"unfinished {self.kind}", self.settings(), arrays, notes))

    def restore(self) -> None:
        saved = read_weights(self.job.checkpoint, f"unfinished {self.kind}")
        # A setting that is newer than the checkpoint was, in effect, at its default.
        before = _as_stored(type(self.recipe)()) | saved.recipe | saved.notes
        for name, value in (self.settings() | self.origin()).items():
            if before.get(name) != value:
                raise InputError(
                    f"{self.job.checkpoint} was started with {name} = {before.get(name)!r}, not {value!r};"
                    " repeat its settings, or remove it to start again"
                )
        groups: dict[str, Arrays] = {}
        for key, array in saved.arrays.items():
            group, name = key.split("/", 1)
            groups.setdefault(group, {})[name] = array
        self.best = groups.pop("best", {})
        Weights(self.kind, saved.recipe, groups.pop("model"), {}).load_into(self.model)
        moments = {
            int(group.removeprefix("adam")): {name: torch.tensor(array) for name, array in own.items()}
            for group, own in groups.items()
        }
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.step, self.best_step, self.best_score = (before[k] for k in ("step", "best_step", "best_score"))
