"""The settings of both models. The defaults made the shipped weights, and `REFINE` then `robustgantt`'s.

A setting that a weight file lacks takes its default, so a new setting's default must change nothing.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, get_args

from ...common.errors import InputError
from ...learning.job import Recipe

IDLE, READER, CARRIER = 0, 1, 2
"""The roles of Section 6.2."""
Encoding = Literal["none", "degree", "eigenvalues", "spe"]
Decoding = Literal["masked", "thesis"]
SHAPE = ("blocks", "heads", "head_width", "node_width", "embedding_width", "encoding")
"""The settings that give weights their meaning."""
MAX_LABELLED_NODES = 16
MAX_LABELLED_TAGS = 15
"""Z (Eq. 6.4) is below (T + 1)^T, which must fit 63 bits."""


@dataclass(frozen=True)
class RobustGanttRecipe(Recipe):
    PAPER: ClassVar[dict[str, Any]] = {
        "head_width": 200,
        "node_width": 320,  # not published: the width at which RobustGANTT has its 295 million parameters
        "learning_rate": 1e-3,
        "constraint_weight": 0.0,
        "steps": 100_000,
        "instances": 580_000,
        "warmup_steps": 2000,
    }
    # Tuned on generated networks, for half an hour of one CPU core.
    REFINE: ClassVar[dict[str, Any]] = {
        "steps": 9000,
        "learning_rate": 7e-4,
        "warmup_steps": 100,
        "validations": 4,
        "batch": 32,
        "constraint_weight": 0.3,
        "large_networks": 5000,
        "validation_networks": 40,
        "decoding": "masked",
    }

    steps: int = 4000
    learning_rate: float = 2e-3
    warmup_steps: int = 300
    validations: int = 5
    blocks: int = 12
    heads: int = 12
    head_width: int = 8
    node_width: int = 192
    """The width of each block's per-node layer."""
    embedding_width: int = 48
    encoding: Encoding = "degree"
    batch: int = 1024
    """Labelled slots in a step."""
    carrier_weight: float = 1.5
    """The weight of the carrier class in the loss. The other two classes have 1."""
    constraint_weight: float = 0.1
    """The weight of a penalty on broken constraints in larger, unlabelled networks. The thesis has none."""
    unlabelled_batch: int = 48
    sharpness: float = 3.0
    """The penalty multiplies the scores by this, so that it leaves confident, valid choices alone."""
    validation_networks: int = 16
    """Larger networks that each validation schedules in full."""
    instances: int = 200_000
    max_nodes: int = 10
    max_tags: int = 14
    data_seed: int = 0
    large_networks: int = 0
    """Labelled networks of 24 to 144 nodes, which take the unlabelled ones' place. The thesis has none."""
    large_batch: int = 432
    """Their nodes in a step."""
    decoding: Decoding = "thesis"
    """How scores become a slot, in validation and wherever the scheduler is not told otherwise."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("blocks", "heads", "head_width", "node_width", "embedding_width")
        self.require_positive(
            "batch", "carrier_weight", "unlabelled_batch", "sharpness", "validation_networks", "large_batch"
        )
        self.require_not_negative("constraint_weight", "data_seed", "large_networks")
        for name, choices in ("encoding", get_args(Encoding)), ("decoding", get_args(Decoding)):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} is {getattr(self, name)!r}; use {', '.join(choices)}")
        ranges = {"max_nodes": (2, MAX_LABELLED_NODES), "max_tags": (1, MAX_LABELLED_TAGS)}
        for name, (low, high) in (ranges | {"instances": (5, 10**7)}).items():
            if not low <= getattr(self, name) <= high:
                raise InputError(f"{name} is {getattr(self, name)}; use {low} to {high:,}")

    @property
    def kind(self) -> str:
        return "robustgantt"


@dataclass(frozen=True)
class DeepGanttRecipe(RobustGanttRecipe):
    PAPER: ClassVar[dict[str, Any]] = RobustGanttRecipe.PAPER | {"warmup_steps": 0}

    warmup_steps: int = 0
    heads: int = 2
    head_width: int = 48
    encoding: Encoding = "none"
    constraint_weight: float = 0.05

    @property
    def kind(self) -> str:
        return "deepgantt"


RECIPES = {"deepgantt": DeepGanttRecipe, "robustgantt": RobustGanttRecipe}
