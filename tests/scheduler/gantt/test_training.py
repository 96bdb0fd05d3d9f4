from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch

from tagloom.common.errors import InputError
from tagloom.learning.job import Job
from tagloom.network import grid_network
from tagloom.scheduler.gantt import dataset
from tagloom.scheduler.gantt.batches import Batches
from tagloom.scheduler.gantt.inference import load_model
from tagloom.scheduler.gantt.recipe import RobustGanttRecipe
from tagloom.scheduler.gantt.training import constraint_penalty, train
from tagloom.scheduler.training_networks import carrier_graphs

TINY = RobustGanttRecipe(
    steps=2,
    validations=1,
    blocks=1,
    heads=2,
    batch=8,
    unlabelled_batch=1,
    validation_networks=1,
    instances=10,
)


def test_labelling_resumes_with_the_same_instances(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "SHARD_INSTANCES", 40)
    recipe = replace(TINY, instances=100)
    whole = dataset.generate(tmp_path, recipe)
    kept, lost, _ = sorted(tmp_path.iterdir())
    lost.unlink()
    written = kept.stat().st_ino
    np.testing.assert_equal(vars(dataset.generate(tmp_path, recipe)), vars(whole))
    assert kept.stat().st_ino == written
    for links, hosts, roles in zip(whole.links, whole.hosts, whole.roles, strict=True):
        nodes = links.any(1).sum()
        assert nx.is_connected(nx.from_numpy_array(links[:nodes, :nodes]))
        assert (roles == 1).sum(0).tolist() == np.bincount(hosts[hosts >= 0], minlength=10).tolist()


def test_a_users_network_gives_the_instances(tmp_path):
    corridor = carrier_graphs([grid_network(30, 1, pitch_m=40)])
    dataset.generate(tmp_path, TINY)
    assert dataset.generate(tmp_path, TINY, corridor).links.sum(-1).max() == 2
    with pytest.raises(InputError, match="network 1 has no link"):
        carrier_graphs([grid_network(3, 1, pitch_m=400)])


def test_a_batch_holds_what_was_left_before_its_slot():
    # On the path 0-1-2, tags 0 and 2 sit on node 2, and tag 1 on node 0.
    links = nx.to_numpy_array(nx.path_graph(3)).astype(bool)
    one = (links, np.array([2, 0, 2], np.int8), np.array([[1, 2, 1], [0, 2, 1], [0, 0, 0]], np.int8))
    instances = dataset.Instances(*(np.stack([part] * 5) for part in one))
    torch.manual_seed(0)
    batches = Batches(instances, (), replace(TINY, batch=32, constraint_weight=0), torch.device("cpu"))
    batch, roles = batches.labelled(held_out=False)
    left, node_ids, tag_ids = batch.features.unbind(-1)
    seen = {(*a, *b) for a, b in zip(left.expm1().round().tolist(), roles.tolist(), strict=True)}
    assert seen == {(1, 0, 2, 1, 2, 1), (0, 0, 1, 0, 2, 1)}
    assert (node_ids.diff() > 0).all()
    first = roles[:, 0] == 1
    assert (tag_ids[first, 2] < tag_ids[first, 0]).all()
    assert batches.slots[True][:, 0].unique().tolist() == [0]
    assert 0 not in batches.slots[False][:, 0]


@pytest.mark.parametrize(
    ("roles", "valid"), [([2, 1, 0], True), ([2, 1, 2], False), ([0, 1, 0], False), ([0, 0, 0], False)]
)
def test_the_penalty_is_zero_only_for_a_useful_valid_slot(roles, valid):
    links = torch.tensor(nx.to_numpy_array(nx.path_graph(3)), dtype=torch.bool)[None]
    penalty = constraint_penalty(20 * torch.eye(3)[None, roles], links, torch.tensor([[False, True, False]]))
    assert penalty < 1e-4 if valid else penalty > 1


@pytest.mark.parametrize("encoding", ["none", "eigenvalues", "spe"])
def test_each_ablation_trains_and_loads(tmp_path, encoding):
    recipe = replace(TINY, encoding=encoding, max_nodes=4, constraint_weight=0.1 * (encoding != "none"))
    assert np.isfinite(train(Job(tmp_path / "w"), recipe).notes["score"])
    assert load_model("robustgantt", tmp_path / "w").recipe == recipe


@pytest.mark.parametrize("encoding", ["degree", "eigenvalues", "spe"])
def test_refining_repeats_and_moves_the_weights_it_starts_from(tmp_path, encoding):
    recipe = replace(TINY, encoding=encoding, max_nodes=4)
    first = train(Job(tmp_path / "first", seed=1), recipe)
    recipe = replace(recipe, large_networks=2, large_batch=24, decoding="masked")
    once, again = (
        train(Job(tmp_path / name, start=tmp_path / "first", device="cpu"), recipe) for name in "ab"
    )
    np.testing.assert_equal(once.arrays, again.arrays)
    assert 0 < max(abs(once.arrays[name] - array).max() for name, array in first.arrays.items()) < 1e-3
    assert once.notes["start"] == first.checksum
    with pytest.raises(InputError, match="has heads = 2, not 4"):
        train(Job(tmp_path / "c", start=tmp_path / "first"), replace(recipe, heads=4, head_width=4))
