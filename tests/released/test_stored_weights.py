"""`format-1/robustgantt.safetensors` is a tiny model that release 0.1.0 trained."""

from pathlib import Path

import networkx as nx

from tagloom.cli.train import train
from tagloom.scheduler import Problem, solve

WEIGHTS = Path(__file__).with_name("format-1") / "robustgantt.safetensors"
GRID = nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 3))
PROBLEM = Problem.from_networkx(GRID, {f"t{i}": i * i % 9 for i in range(8)})


def test_they_give_the_schedule_that_the_release_gave():
    result = solve(PROBLEM, "robustgantt", weights=WEIGHTS)
    assert [{read.tag: read.carrier for read in slot.reads} for slot in result.slots] == [
        {"t0": "3", "t1": "2", "t2": "3", "t4": "8"},
        {"t3": "3", "t5": "8", "t7": "3"},
        {"t6": "1"},
    ]
    assert result.notes == ("robustgantt shuffled the ids 10 times",)


def test_they_can_be_masked_and_refined(tmp_path):
    assert solve(PROBLEM, "robustgantt[decoding=masked retries=0]", weights=WEIGHTS).num_reads == 8
    settings = ["steps=2", "validations=1", "large_networks=2", "instances=10", "validation_networks=1"]
    train("robustgantt", tmp_path / "w", settings, refine=WEIGHTS)
    assert solve(PROBLEM, "robustgantt", weights=tmp_path / "w", retries=0).num_reads == 8
