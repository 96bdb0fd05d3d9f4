import networkx as nx
import numpy as np
import pytest
import torch

from tagloom.common.errors import InputError
from tagloom.network import random_network, random_tags
from tagloom.radio.settings import RadioSettings
from tagloom.radio.tag import CarrierSettings
from tagloom.scheduler import Problem, SchedulingSettings, solve
from tagloom.scheduler.gantt.decoding import valid_slot
from tagloom.scheduler.gantt.features import for_ids, positional_encoding
from tagloom.scheduler.gantt.inference import IncompleteSchedule, load_model, schedule
from tagloom.scheduler.gantt.model import Gantt, attention_mask, edge_list
from tagloom.scheduler.gantt.recipe import RECIPES, RobustGanttRecipe

PATH = torch.tensor(nx.to_numpy_array(nx.path_graph(3)), dtype=torch.bool)[None]


def generated(nodes, tags, seed):
    network = random_network(nodes, seed)
    return Problem.from_network(network, random_tags(network, tags, seed))


def test_the_paper_size_has_295_million_parameters():
    with torch.device("meta"):
        model = Gantt(RobustGanttRecipe(**RobustGanttRecipe.PAPER))
    assert round(sum(parameter.numel() for parameter in model.parameters()) / 1e6) == 295
    assert (len(model.blocks), model.blocks[0].attention.heads) == (12, 12)


@pytest.mark.parametrize(("name", "changes"), [("deepgantt", {}), ("robustgantt", RobustGanttRecipe.REFINE)])
def test_the_shipped_weights_come_from_the_documented_recipe(name, changes):
    assert load_model(name).recipe == RECIPES[name](**changes)


@pytest.mark.parametrize("name", RECIPES)
def test_unseen_small_instances_are_near_the_optimum(name):
    problems = [generated(6 + seed % 5, 14 - seed % 7, seed) for seed in range(20)]
    found, least = (
        sum(solve(p, scheduler).carriers for p in problems) for scheduler in (name, "lexicographic")
    )
    assert found <= 1.03 * least


def test_robustgantt_saves_most_of_what_can_be_saved_in_a_dense_network():
    network = random_network(200, 0, RadioSettings(range_m=90))  # about 24 neighbours each
    problem = Problem.from_network(network, random_tags(network, 600, 0), CarrierSettings(margin_db=None))
    found, least, most = (solve(problem, name).carriers for name in ("robustgantt", "search", "tagalong"))
    assert most - found >= 0.7 * (most - least)


@pytest.mark.parametrize("name", RECIPES)
def test_a_schedule_completes_where_nearly_every_node_hears_every_other(name):
    problem = Problem.from_networkx(nx.gnp_random_graph(120, 0.85, seed=0), {t: t % 120 for t in range(300)})
    assert solve(problem, name, retries=0).num_reads == 300


@pytest.mark.parametrize("decoding", ["masked", "thesis"])
def test_robustgantt_beats_tagalong_at_100_nodes_and_repeats(decoding):
    problem = generated(100, 250, 0)
    result = solve(problem, "robustgantt", seed=1, decoding=decoding)
    assert result.carriers < solve(problem, "tagalong").carriers
    assert result == solve(problem, "robustgantt", seed=1, decoding=decoding)


def test_running_out_of_retries_is_a_failure():
    model, passes = Gantt(RobustGanttRecipe(blocks=1)), []
    model.roles[1].bias.data = torch.tensor([0.0, 100.0, 0.0])  # every node reads, and none emits
    model.register_forward_pre_hook(lambda _, inputs: passes.append(inputs[0][0]))
    with pytest.raises(IncompleteSchedule, match="slot 0 in 3 retries, with 14 of 14 tags unread"):
        schedule(generated(10, 14, 0), model, 0, retries=3)
    assert len(passes) == 4
    assert passes[0][:, 1].tolist() == pytest.approx(np.arange(1, 11) / 11)
    for shuffled in passes[1:]:
        changed = (shuffled != passes[0]).any(0).tolist()
        assert changed == [False, True, True, False]  # tags, node id, tag id, degree


@pytest.mark.parametrize(
    ("roles", "barred", "expected"),
    [
        ([1, 2, 1, 0], (), [[0, 2], [1, 1]]),
        ([1, 2, 1, 0], ("1",), None),
        ([1, 2, 1, 2], (), None),  # node 2 hears two carriers
        ([1, 0, 1, 2], (), None),  # node 0 hears none
        ([2, 1, 0, 0], (), None),  # node 1 has no tag
        ([0, 2, 0, 0], (), None),  # nothing is read
    ],
)
def test_the_constraint_check(roles, barred, expected):
    problem = Problem.from_networkx(nx.path_graph(4), {"a": 0, "b": 2}, SchedulingSettings(barred=barred))
    found = valid_slot(problem, np.array([1, 0, 1, 0]), np.array(roles))
    assert (found and [part.tolist() for part in found]) == expected


def test_the_fused_attention_is_torch_geometrics():
    torch.manual_seed(0)
    model = Gantt(RobustGanttRecipe(blocks=2))
    links, inputs = torch.tensor(generated(30, 1, 0).links.toarray())[None], torch.rand(1, 30, 4)
    torch.testing.assert_close(model(inputs, attention_mask(links)), model(inputs, edge_list(links)))


@pytest.mark.parametrize(("encoding", "expected"), [("degree", [0.5, 1, 0.5]), ("eigenvalues", [0, 0.5, 1])])
def test_encodings_of_a_path_ignore_padding(encoding, expected):
    padded = torch.nn.functional.pad(PATH, (0, 2, 0, 2))
    assert positional_encoding(padded, encoding).flatten().tolist() == pytest.approx(
        [*expected, 0, 0], abs=1e-6
    )


def test_eigenvalues_follow_the_ids():
    moved = for_ids(positional_encoding(PATH, "eigenvalues"), torch.tensor([[0.9, 0.1, 0.5]]), "eigenvalues")
    assert moved.flatten().tolist() == pytest.approx([1, 0, 0.5], abs=1e-6)


def test_spe_does_not_depend_on_the_choice_of_eigenvectors():
    torch.manual_seed(0)
    model = Gantt(RobustGanttRecipe(blocks=1, encoding="spe"))
    links = torch.tensor(nx.to_numpy_array(nx.star_graph(5)), dtype=torch.bool)[None]  # a fourfold eigenvalue
    order = torch.tensor([3, 1, 0, 5, 2, 4])
    plain, moved = (
        model.learned_encoding(positional_encoding(graph, "spe"), graph)
        for graph in (links, links[:, order][:, :, order])
    )
    torch.testing.assert_close(plain[:, order], moved, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(plain[0, 0], plain[0, 1], atol=1e-3)


def test_bad_options_are_named(tmp_path):
    problem = generated(3, 1, 0)
    with pytest.raises(InputError, match="there is no file"):
        solve(problem, "deepgantt", weights=tmp_path / "absent")
    with pytest.raises(InputError, match="retries is -1"):
        solve(problem, "deepgantt", retries=-1)
    with pytest.raises(InputError, match="decoding is 0; use masked, thesis"):
        solve(problem, "deepgantt", decoding=0)
