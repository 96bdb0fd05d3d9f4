"""Evaluates `CoverNetwork`'s weights in NumPy: importing torch would take longer than nearly any schedule."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import expit
from threadpoolctl import ThreadpoolController

from ...learning.weights import misfit, read_weights
from .decoder import Scorer
from .features import Graph, describe

KIND = "gnn"
SHIPPED = Path(__file__).with_name("gnn.safetensors")
Array = NDArray[np.float32]


def scorer(path: Path | None) -> Scorer:
    """Score with a user's weight file, or with the shipped one."""
    weights = _shipped() if path is None else read_weights(path, KIND).arrays
    return lambda cover, relaxed: expit(np.nan_to_num(log_odds(weights, describe(cover, relaxed))))


@cache
def _shipped() -> Mapping[str, Array]:
    return read_weights(SHIPPED, KIND).arrays


# The matrices are thin. More threads gain nothing, and on a busy machine they take ten times as long.
@ThreadpoolController().wrap(limits=1, user_api="blas")
def log_odds(weights: Mapping[str, Array], graph: Graph) -> Array:
    """What `CoverNetwork` gives for `graph`."""

    def linear(name: str, values: Array) -> Array:
        result = values @ weights[f"{name}.weight"].T
        if f"{name}.bias" in weights:
            result += weights[f"{name}.bias"]
        return result

    def exchange(name: str, senders: Array, listeners: Array, edges: csr_array) -> None:
        hidden = linear(f"{name}.convolution.lin_rel", edges @ senders)
        hidden += linear(f"{name}.convolution.lin_root", listeners)
        listeners += linear(f"{name}.out", np.maximum(hidden, 0, out=hidden))

    try:
        columns, rows = linear("columns", graph.columns).clip(0), linear("rows", graph.rows).clip(0)
        for i in range(sum(name.startswith("to_rows") and name.endswith("out.weight") for name in weights)):
            exchange(f"to_rows.{i}", columns, rows, graph.to_rows)
            exchange(f"to_columns.{i}", rows, columns, graph.to_columns)
        return linear("head", columns)[:, 0]
    except (KeyError, ValueError) as error:
        raise misfit(KIND) from error
