"""What a training run is told. Neither class needs torch."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from ..common.errors import InputError


@dataclass(frozen=True)
class Job:
    """Where a run writes and what it runs on."""

    out: Path
    """The weight file. The checkpoint lies beside it until the run has finished."""
    seed: int = 0
    device: str = "auto"
    """`cpu`, `cuda`, `cuda:N`, or `auto` for a GPU if there is one."""
    resume: bool = False
    checkpoint_every_s: float = 60.0
    workers: int | None = 1
    """Processes for making training data; None for one on each core."""
    data: Path | None = None
    """Where a model that stores its training data keeps it, for later runs to reuse."""
    start: Path | None = None
    """A weight file of the same model and shape, to start from in place of random weights."""

    def __post_init__(self) -> None:
        for name in "out", "data", "start":  # each may be given as text
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, Path(path))
        if not 0 <= self.seed < 2**63:
            raise InputError(f"the seed is {self.seed}; use a whole number from 0 to 2^63 - 1")
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers is {self.workers}; use 1 or more")

    @property
    def checkpoint(self) -> Path:
        return self.out.with_name(f"{self.out.name}.checkpoint")

    def check(self) -> None:
        """Refuse a run that would overwrite earlier work, or that could not store its own."""
        folder = next(parent for parent in self.out.absolute().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"{folder} is no folder that can be written to; choose another --out")
        if self.out.exists():
            raise InputError(f"{self.out} exists already; remove it or choose another --out")
        if self.checkpoint.exists() and not self.resume:
            raise InputError(f"{self.checkpoint} holds an unfinished run; add --resume, or remove it")


@dataclass(frozen=True)
class Recipe:
    """How Adam is driven. A model subclasses this with its own defaults, shape and data settings."""

    PAPER: ClassVar[dict[str, Any]] = {}
    """What to change for the published model, where the defaults are narrower."""
    REFINE: ClassVar[dict[str, Any]] = {}
    """What to change for a second run that starts from the first one's weights, where the model has one."""

    steps: int = 2000
    learning_rate: float = 1e-3
    warmup_steps: int = 0
    """The rate is multiplied by min(1, step / warmup_steps)."""
    final_rate: float = 0.02
    """The rate falls along a half cosine to this share of `learning_rate`; 1 keeps it constant."""
    weight_decay: float = 0.0
    clip_norm: float = 1.0
    validations: int = 10
    """How many times the model is scored, evenly spaced. The best weights are the ones kept."""

    def __post_init__(self) -> None:
        self.require_positive("steps", "learning_rate", "clip_norm", "validations")
        self.require_not_negative("warmup_steps", "final_rate", "weight_decay")

    def require_positive(self, *names: str) -> None:
        for name in names:
            if not 0 < getattr(self, name) < float("inf"):
                raise InputError(f"{name} is {getattr(self, name)}; use a number above 0")

    def require_not_negative(self, *names: str) -> None:
        for name in names:
            if not 0 <= getattr(self, name) < float("inf"):
                raise InputError(f"{name} is {getattr(self, name)}; use 0 or more")
