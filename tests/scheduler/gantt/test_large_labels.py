import networkx as nx
import numpy as np
import pytest
from scipy.optimize import LinearConstraint, milp

from tagloom.scheduler.gantt.decoding import valid_slot
from tagloom.scheduler.gantt.large_labels import LabelledStage, draw_stages, nearest_slot, problem_of


def fewest_carriers(links, left):
    ones = np.ones(len(left))
    return round(milp(ones, integrality=ones, constraints=LinearConstraint(links * 1.0, left)).fun)


@pytest.mark.parametrize("seed", range(8))
def test_a_label_is_a_valid_slot_of_an_optimal_schedule(seed):
    rng = np.random.default_rng(seed)
    for stage in draw_stages(24, rng):
        links, left, _ = stage
        roles = nearest_slot(stage, rng.random(24))
        assert valid_slot(problem_of(links, left), left, roles)
        assert (roles == 2).sum() + fewest_carriers(links, left - (roles == 1)) == fewest_carriers(
            links, left
        )


@pytest.mark.parametrize(
    ("chances", "roles"), [([0.9, 0, 0.1, 0], [2, 1, 0, 1]), ([0.1, 0, 0.9, 0], [0, 1, 2, 1])]
)
def test_of_two_optimal_slots_the_label_is_the_models(chances, roles):
    ring = nx.to_numpy_array(nx.cycle_graph(4)).astype(bool)
    stage = LabelledStage(ring, np.array([0, 1, 0, 1]), np.array([[1, 0, 0, 0], [0, 0, 1, 0]]))
    assert nearest_slot(stage, np.array(chances)).tolist() == roles
