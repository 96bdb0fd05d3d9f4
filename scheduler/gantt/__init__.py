"""DeepGANTT and RobustGANTT, the thesis's learned schedulers.

The thesis's code is not public. These are our choices where its text is silent:

* Scale of the features: log(1 + tags). Ids are ranks between 0 and 1, randomly spaced in training.
* Block: Layer norm before each part. torch-geometric's `TransformerConv`, then a two-layer perceptron, each
  with a skip connection.
* Attention: A node also attends to itself, without which a softmax cannot tell one carrier from two.
* Paper size: The per-node width that gives the published parameter count; the number of steps.
* Loss: Cross-entropy with weight 1.5 on the carrier class; the rate falls along a cosine.
* SPE: 16 channels and two GIN layers, smaller than in its own paper.
* Retries: 200 for each slot.

The shipped weights are not purely supervised. Trained on labels alone, a model this narrow rarely makes a
wholly valid slot in a large network. So each step also takes 48 unlabelled networks of up to 80 nodes, and
penalises the chance that a node reads without exactly one carrier, idles though it could read, or waits with
no reader within two hops. Nothing in that penalty rewards saving carriers, which is learned from labels.
`--set constraint_weight=0` removes it.

Longer training with the penalty makes slots more often valid and less economical. Validation therefore
schedules 16 such networks in full, and keeps the weights with the least sum of held-out loss and carriers
relative to TagAlong.

An instance is a connected piece of 2 to 10 nodes, cut from a generated network or from yours, with 1 to 14
tags on random hosts. Larger sizes are drawn more often. Every slot of its optimal schedule is one example,
and a fifth of the instances is held out. Labels come from an exact compiled search over the tags left on each
host, which takes a fraction of a millisecond and is limited to 16 nodes and 15 tags. The tests hold it equal
to `lexicographic`, and that to brute force.

Such weights make valid slots in dense networks, but of the wrong carriers: ten nodes do not show which of
twenty neighbours to choose. Refining therefore goes on with labelled networks of 24 to 144 nodes and mean
degrees of 6 to 100 (`large_labels`), beside the small ones. The penalty moves to those, and keeps the
thesis's decoding usable. In trials of about a CPU minute each, rescaled tag counts or degrees gained nothing
clear, and shallower or wider models trained from scratch saved less.

The shipped `deepgantt` comes from the default recipe with seed 0, on an NVIDIA H100, at about 10 ms a step.
So did the start of `robustgantt`, which one CPU core then refined with seed 0. A GPU's arithmetic is not
repeatable, so training again gives similar weights and not the same ones. Each was chosen, among five recipes
or more, on generated networks that the benchmark does not use. The paper size has been run for a few steps
only, and refining has not been run on a GPU.
"""

from pathlib import Path

from ..draft import Draft
from ..problem import Problem
from .recipe import Decoding

RETRIES = 200
"""Shuffles allowed for one slot. The thesis does not give its own limit."""


def deepgantt(
    problem: Problem,
    seed: int = 0,
    *,
    weights: Path | str | None = None,
    retries: int = RETRIES,
    decoding: Decoding | None = None,
) -> Draft:
    """Two attention heads, no positional encoding. The options are those of `robustgantt`."""
    from .inference import load_model, schedule

    if weights is None and decoding is None:
        decoding = "masked"  # the shipped weights are not refined, so their recipe says `thesis`
    return schedule(problem, load_model("deepgantt", weights), seed, retries, decoding)


def robustgantt(
    problem: Problem,
    seed: int = 0,
    *,
    weights: Path | str | None = None,
    retries: int = RETRIES,
    decoding: Decoding | None = None,
) -> Draft:
    """Twelve attention heads, and degrees as features.

    Args:
        problem: The nodes, links and tags.
        seed: Fixes the shuffles of the thesis's decoding.
        weights: A file from `tagloom train`. By default the shipped one.
        retries: Shuffles allowed for one slot, under the thesis's decoding.
        decoding: `masked` or `thesis`. By default the first for the shipped weights, and for a file the one
            in its recipe.

    Raises:
        IncompleteSchedule: The retries ran out.
    """
    from .inference import load_model, schedule

    return schedule(problem, load_model("robustgantt", weights), seed, retries, decoding)
