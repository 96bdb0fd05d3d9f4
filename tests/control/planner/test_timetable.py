"""Timetables are checked as nodes would follow them, slot by slot, and not from the bookings."""

from collections import Counter, defaultdict
from itertools import combinations
from random import Random

import networkx as nx
import pytest

from tagloom.common.errors import SettingError
from tagloom.control.config import Deployment
from tagloom.control.node.cargo import MAX_CARGO
from tagloom.control.node.table import MAX_CELLS, is_sound
from tagloom.control.planner import Planner
from tagloom.control.planner.timetable import TimetableWriter
from tagloom.control.planner.transfers import climb_transfers
from tagloom.control.planner.tree import Tree
from tagloom.scheduler import Problem, solve
from tagloom.wire import control as wire
from tagloom.wire.control import WindowKind

SCHEDULE_LENGTH = 12
BEAT = (WindowKind.SEND_BEAT, WindowKind.HEAR_BEAT)


def plan(config, table, readings, parents=None, previous=None):
    readings = {node: readings[node] for node in table.reachable}
    tree = Tree(table, readings, dict.fromkeys(readings, 1.0), config, parents or {})
    tree.improve(dict.fromkeys(readings, 30_000))
    quiet = dict.fromkeys(readings, (0.0, 0.0))
    writer = TimetableWriter(config, table, tree.parents, readings, quiet)
    if timetables := writer.fit(config, SCHEDULE_LENGTH, previous):
        return tree.parents, timetables
    raise writer.no_room(config, SCHEDULE_LENGTH)


def uses(timetable):
    """Each planned slot in which the node's radio may be on, with its window."""
    return [
        (slot + beat * timetable.beat_gap, window)
        for window in timetable.windows
        for beat in range(timetable.beats if window.kind in BEAT else 1)
        for slot in range(window.start, window.start + window.length)
    ]


def of_kind(timetable, kind):
    return [window for window in timetable.windows if window.kind is kind]


def assert_workable(table, parents, readings, timetables):
    by_node, layout = timetables.by_node, timetables.layout
    radios = {node: dict(uses(timetable)) for node, timetable in by_node.items()}
    on_air = defaultdict(list)
    for node, timetable in by_node.items():
        content = wire.TableContent(layout.plan, timetable, (wire.Cell(layout.positions - 1, 0),))
        assert is_sound(wire.parse_table(wire.pack_table(content)), MAX_CELLS)
        assert len(radios[node]) == len(uses(timetable)), "a radio is in two places"
        assert all(layout.read_slots <= slot < layout.cycle_slots for slot in radios[node])
        children = [child for child, parent in parents.items() if parent == node]
        for slot, window in radios[node].items():
            if window.kind is WindowKind.SEND:
                listeners, kinds = [parents[node]], (WindowKind.RECEIVE, WindowKind.GATHER)
            elif window.kind is WindowKind.SEND_BEAT:
                listeners, kinds = children, (WindowKind.HEAR_BEAT,)
            else:
                continue
            for listener in listeners:
                assert radios[listener][slot].kind in kinds
                assert radios[listener][slot].channel_offset == window.channel_offset
            on_air[slot, window.channel_offset % 4].append({node, *listeners})
        if parent := parents[node]:
            assert all(
                hear.start + hear.length <= send.start
                for hear in of_kind(timetable, BEAT[1])
                for send in of_kind(timetable, BEAT[0])
            )
            last_sends = [of_kind(by_node[n], WindowKind.SEND)[-1:] for n in (node, parent)]
            assert last_sends[0]
            assert all(last_sends[0][0].start < later.start for later in last_sends[1])
    for transfers in on_air.values():
        for one, other in combinations(transfers, 2):
            assert not any(b == a or b in table.neighbours[a] for a in one for b in other), (
                "two links disturb"
            )
            assert table.crowded.isdisjoint(one | other)

    held = Counter(readings)
    for _, node in sorted((w.start, n) for n in by_node for w in of_kind(by_node[n], WindowKind.SEND)):
        held[parents[node]] += held.pop(node, 0)
        assert not parents[parents[node]] or held[parents[node]] <= MAX_CARGO, "a relay overflows"
    assert sum(held[node] for node in table.roots) == sum(readings[node] for node in parents)


@pytest.mark.parametrize("seed", range(12))
def test_every_node_can_follow_its_timetable_and_a_repaired_one(links, scattered, planned, seed):
    random = Random(seed)
    edges, roots = scattered(seed, random.choice([12, 40, 70])), random.choice([(1,), (1,), (1, 2)])
    table = links(edges, roots, crowded=[3] * (seed % 2))
    readings = defaultdict(lambda: random.choice([0, 1, 2, 2, 30 * (seed % 3)]))
    config = planned(
        random.choice([60, 120, 600]), deployment=Deployment(drift_ppm=random.choice([0, 2, 10]))
    )
    parents, timetables = plan(config, table, readings)
    assert_workable(table, parents, readings, timetables)

    dead = random.choice([parent for parent in parents.values() if parent not in (0, *roots, 3)])
    table = links({edge: share for edge, share in edges.items() if dead not in edge}, roots, table.crowded)
    parents, repaired = plan(config, table, readings, parents, timetables)
    assert_workable(table, parents, {node: readings[node] for node in parents}, repaired)


def test_a_line_with_more_readings_than_a_relay_holds_sends_them_in_parts(links, planned):
    table, readings = links({(n, n + 1): 0.9 for n in range(1, 7)}), dict.fromkeys(range(1, 8), 100)
    parents, timetables = plan(planned(), table, readings)
    assert_workable(table, parents, readings, timetables)
    sent = [t.readings for t in climb_transfers(table, parents, readings, 1e-3) if t.sender == 2]
    assert sent == [100] * 6


def test_the_same_problem_changes_no_table_and_a_dead_relay_few(links, scattered, planned):
    shares = []
    for seed in range(6):
        edges, readings = scattered(seed, 80), defaultdict(lambda: 2)
        parents, first = plan(planned(), links(edges), readings)
        assert plan(planned(), links(edges), readings, parents, first)[1].by_node == first.by_node
        dead = Random(seed).choice(sorted(set(parents.values()) - {0, 1}))
        table = links({edge: share for edge, share in edges.items() if dead not in edge})
        _, repaired = plan(planned(), table, readings, parents, first)
        shares.append(sum(own != first.by_node[n] for n, own in repaired.by_node.items()) / len(parents))
    assert 0 < sum(shares) / len(shares) < 0.2


def test_a_period_without_room_is_refused_with_one_that_has(links, planned):
    table, readings = links({(n, n + 1): 0.7 for n in range(1, 20)}), defaultdict(lambda: 2)
    with pytest.raises(SettingError, match=r"1 s has no room .* use at least") as refusal:
        plan(planned(1), table, readings)
    period_s = float(str(refusal.value).split("at least ")[1].split()[0])
    parents, timetables = plan(planned(period_s), table, readings)
    assert_workable(table, parents, readings, timetables)


def test_a_repair_of_which_nothing_fits_leaves_the_plan_as_it_was(links, planned):
    problem = Problem.from_networkx(nx.path_graph(range(1, 21)), {"t": 2})
    names = dict(enumerate(problem.nodes, 1))
    planner = Planner(planned(1), lambda problem, _: solve(problem, "sequential"))
    first = planner.plan(problem, links({(1, 2): 1.0}), names, None)
    chain = links({(n, n + 1): 0.7 for n in range(1, 20)})
    assert planner.plan(problem, chain, names, first, may_shed=True) is first
    with pytest.raises(SettingError, match="no room"):
        planner.plan(problem, chain, names, first)


def test_a_nearly_full_period_still_keeps_spare_positions_for_a_repair(planned, links):
    table = links(dict.fromkeys(combinations(range(1, 61), 2), 0.6))
    spare = {
        plan(planned(period_s), table, dict.fromkeys(range(1, 61), 2))[1].layout.positions - SCHEDULE_LENGTH
        for period_s in range(8, 24)
    }
    assert {10, 20} <= spare  # half as many again and 4, or as many again and 8


def test_a_bridge_hears_beacons_often_although_its_parent_is_in_a_crowd(links, planned):
    """Node 20 links two rooms. After a reboot it once scanned for twelve minutes."""
    rooms = [*combinations(range(1, 13), 2), *combinations(range(20, 32), 2), (12, 20)]
    table = links(dict.fromkeys(rooms, 0.9))
    _, timetables = plan(planned(), table, dict.fromkeys(table.reachable, 1))
    assert [timetables.by_node[node].beacon_s for node in (11, 12)] == [4 * 11, round(12 * 0.9)]
