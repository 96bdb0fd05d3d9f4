"""What the batteries pay, and the least that they could, against hand calculation and in runs."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linprog

from tagloom.common.errors import InputError
from tagloom.control.record import RX, Cause, Packets, ReadingCounts, Record, Standing
from tagloom.network import Tags
from tagloom.radio.boards import FIREFLY_PROCESSOR_TIME
from tagloom.study.results.headlines import headlines
from tagloom.study.results.summary import summarise
from tagloom.study.run import run
from tagloom.study.scenario import load_scenario

# Root 2, then 1 on one side, and 3 and 4 in a row on the other. Each node hears only the next.
LINKS = "src,dst,rssi_dbm\n" + "".join(f"{a},{b},-60\n{b},{a},-60\n" for a, b in ("12", "23", "34"))
BOARD = {"name": "mine", "tx_mw": 100, "rx_mw": 50, "cpu_mw": 10, "sleep_mw": 0.01, "idle_mw": 2}


@pytest.fixture
def account(tmp_path):
    """A run in which nodes listen for 1% of 600 s, and node 4's one tag loses 1 of 5 readings."""
    (tmp_path / "links.csv").write_text(LINKS)

    def account(settings=(), **changes):
        network = {"links": tmp_path / "links.csv", "roots": ["2"]}
        base = {"network": network, "radio": {"board": BOARD}, "tags": {"count": 1, "period_s": 100}}
        scenario = load_scenario(base | {"tsch": {"schedule": "minimal"}}, dict(settings))
        radio_us = np.zeros((4, len(Cause), 2))
        radio_us[:, Cause.IDLE, RX] = 6e6
        record = Record(
            basis="simulation",
            duration_s=1200,
            network=scenario.build()[0],
            tags=Tags(("t",), np.array([3], np.int32)),
            problem=None,
            schedule=None,
            schedule_s=0,
            radio_us=2 * radio_us,
            steady_radio_us=radio_us,
            steady_s=600,
            join_s=np.zeros(4),
            parents=np.array([1, -1, 1, 2]),
            transmissions=0,
            packets=Packets(),
            readings=ReadingCounts(*np.array([[6], [6], [4], [1]]), {"late": np.array([1])}),
        )
        return summarise(scenario, replace(record, **changes))

    return account


def test_draw_and_life_by_hand(account):
    found = account({"battery.nodes": {"3": {"capacity_mah": 1000}}})
    awake = (
        0.01 * FIREFLY_PROCESSOR_TIME.awake_per_radio_time["idle"][RX] + FIREFLY_PROCESSOR_TIME.timers_share
    )
    total_mw = 0.5 + 10 * awake + 2
    node = found.nodes.iloc[2]
    assert list(node[["radio_mw", "cpu_mw", "sleep_mw", "total_mw"]]) == pytest.approx(
        [0.5, 10 * awake, 2, total_mw]
    )
    # Three batteries pay for 0.8 readings in 100 s: the reading in flight is neither delivered nor lost.
    assert found.summary["energy"]["total_per_reading_uj"] == pytest.approx(3 * total_mw * 125_000)
    self_discharge_mw = 0.025 * 3000 / 8766
    lifetime = found.summary["lifetime"]
    assert lifetime["first_days"] == pytest.approx(3000 / (total_mw + self_discharge_mw) / 24)
    assert (lifetime["first_node"], lifetime["board"]) == ("3", "mine")
    assert [(line.label, line.value) for line in headlines(found)][2] == ("Readings delivered", "80%")


@pytest.mark.parametrize(
    ("settings", "rest_mw", "beside_the_chip_mw"),
    [({}, 15, 0), ({"battery.sleep_mw": 0.05}, 0.05, 0), ({"battery.sleep_mw": 20}, 15, 5)],
)
def test_a_firefly_pays_for_each_moment_once(account, settings, rest_mw, beside_the_chip_mw):
    found = account({"radio.board": "firefly"} | settings)
    listening, awake = 0.01, 0.01 * 1.59 + 94e-6
    chip_mw = listening * (72 + 11.9) + (awake - listening) * 41.9 + (1 - awake) * rest_mw
    total_mw, sleep_mw = chip_mw + beside_the_chip_mw, rest_mw + beside_the_chip_mw
    assert list(found.nodes.iloc[0][["radio_mw", "cpu_mw", "sleep_mw", "total_mw"]]) == pytest.approx(
        [0.72, total_mw - 0.72 - sleep_mw, sleep_mw, total_mw]
    )
    assert found.summary["energy"]["total_mw"] == pytest.approx(3 * total_mw)


def test_a_firefly_that_always_scans_draws_the_same_in_every_power_mode(account):
    radio_us = np.zeros((4, len(Cause), 2))
    radio_us[:, Cause.SCANNING, RX] = 600e6
    found = account({"radio.board": "firefly"}, steady_radio_us=radio_us, sleep_modes=np.array([0, 0, 1, 2]))
    parts, energy = found.nodes[["radio_mw", "cpu_mw", "sleep_mw"]], found.summary["energy"]
    for total_mw in found.nodes["total_mw"], parts.sum(axis=1):
        assert list(total_mw) == pytest.approx([83.9] * 4, rel=1e-3)
    assert parts.to_numpy().min() >= 0
    assert sum(energy["by_part_mw"].values()) == pytest.approx(3 * 83.9, rel=1e-3)
    assert list(found.nodes["lifetime_days"].dropna()) == pytest.approx([7500 / 83.92 / 24] * 3, rel=1e-3)


def test_the_sleep_figure_is_that_of_the_mode_which_a_node_enters(account):
    firefly, reported = {"radio.board": "firefly"}, np.array([2, 0, 1, -1], np.int8)
    assert list(account(firefly).nodes["sleep_mw"]) == [15, 15, 15, 15]
    assert list(account(firefly, sleep_modes=reported).nodes["sleep_mw"]) == [0.0039, 15, 1.8, 15]
    assert set(account(firefly | {"battery.sleep_mw": 0.05}, sleep_modes=reported).nodes["sleep_mw"]) == {
        0.05
    }
    assert set(account({"radio.board": "m3"}, sleep_modes=reported).nodes["sleep_mw"]) == {123.9}


def test_the_least_energy_by_hand(account):
    energy = account().summary["energy"]
    parts = {
        "sleep": 3 * 0.01 * 125_000,
        "reads": 2.9 * 100 + 1.0 * 50,
        "carriers": 15.75 * 100,  # node 3's
        "forwarding": 0.064 * (100 + 50 + 100),  # 4 sends, 3 receives and sends, and the root is on mains
    }
    assert energy["least_by_part_uj"] == pytest.approx(parts)
    assert energy["times_least"] == pytest.approx(energy["total_per_reading_uj"] / sum(parts.values()))
    with_mains = account({"battery.mains": ["3"]}).summary["energy"]["least_by_part_uj"]
    assert with_mains == pytest.approx(parts | {"sleep": 2500, "carriers": 0, "forwarding": 6.4})


@pytest.mark.parametrize("seed", range(4))
def test_the_bound_holds_in_runs_and_its_carriers_are_near_the_linear_optimum(seed):
    scenario = load_scenario(
        {
            "seed": seed,
            "duration_s": 700,
            "network": {"random": {"nodes": 10 + 5 * seed}},
            "radio": {"tx_power_dbm": 2 * seed},
            "tags": {"per_node": 1 + seed, "start_s": 400, "period_s": 30},
            "battery": {"mains_roots": False},
            "scheduler": "search",
            "control": {"mode": "oracle"},
        }
    )
    found, (network, tags) = run(scenario), scenario.build()
    energy, least = found.summary["energy"], found.summary["energy"]["least_by_part_uj"]
    assert energy["total_per_reading_uj"] > energy["least_per_reading_uj"]
    for part, cause in ("reads", "reading"), ("carriers", "carrier"), ("forwarding", "forwarding"):
        assert 0 < least[part] <= 1.000001 * energy["by_cause_uj"][cause] / found.summary["tags"]["reads_ok"]
    serves = network.power_mw(24).toarray() >= 10**-7.5
    demand = np.bincount(tags.hosts, minlength=len(network))
    fewest = linprog(np.ones(len(network)), A_ub=-1.0 * serves.T, b_ub=-demand).fun
    optimum_uj = fewest * 15.75 * (72 + 30 / 7 * 2 * seed) / len(tags)
    assert 0.97 * optimum_uj <= least["carriers"] <= 1.000001 * optimum_uj


def test_a_dead_node_has_no_battery_life_and_has_not_joined(account):
    standings = (Standing.DEAD, Standing.JOINED, Standing.JOINED, Standing.SCANNING)
    found = account({"battery.nodes": {"1": {"capacity_mah": 1}}}, standings=standings)
    assert list(found.nodes["state"]) == ["dead", "joined", "joined", "scanning"]
    assert list(found.nodes["lifetime_days"].isna()) == [True, True, False, False]
    assert (found.summary["network"]["joined"], found.summary["lifetime"]["first_node"]) == (2, "3")


@pytest.mark.parametrize(
    ("changes", "why"),
    [({"steady_s": 150}, "must last 200 s"), ({"details": {"live": {"survey_only": True}}}, "A survey")],
)
def test_a_short_run_or_a_survey_gives_no_battery_life(account, changes, why):
    found = account(**changes)
    assert found.nodes["lifetime_days"].isna().all()
    for headline in headlines(found)[:2]:
        assert headline.value == "not known"
        assert why in headline.note


def test_a_network_that_has_stopped_delivering_has_no_energy_per_reading(account):
    found = account(timeline={"time_s": [600, 1200], "readings_delivered": [4, 0]})
    assert found.summary["energy"]["total_per_reading_uj"] is None


@pytest.mark.parametrize(
    ("board", "message"),
    [
        ("telosb", "there is no board 'telosb'; use firefly or m3, or describe yours"),
        ({"tx_mw": 1, "rx_mw": 1, "cpu_mw": 1}, "radio.board.sleep_mw is missing"),
        (BOARD | {"rx_mw": -1}, "radio.board.rx_mw is -1"),
        (BOARD | {"slep_mw": 1}, "unknown key radio.board.slep_mw"),
    ],
)
def test_a_wrong_board_is_named(board, message):
    with pytest.raises(InputError, match=message):
        load_scenario("office", {"radio.board": board})


@pytest.mark.parametrize(
    ("cause", "sending_us", "listening_us", "awake_us"),
    [
        (Cause.IDLE, 0, 2450, 3895),
        (Cause.READING, 2900, 1000, 7345),
        (Cause.CARRIER, 15_750, 128, 18_510),
        (Cause.CARRIER, 0, 128, 2018),
        (Cause.NETWORK, 1760, 0, 4663),
        (Cause.NETWORK, 0, 3270, 6344),
        (Cause.FORWARDING, 2300, 1250, 7138),
        (Cause.FORWARDING, 990, 3460, 8555),
    ],
)
def test_the_processors_time_is_that_of_the_emulated_image(
    account, cause, sending_us, listening_us, awake_us
):
    radio_us = np.zeros((4, len(Cause), 2))
    radio_us[:, cause] = 600 * sending_us, 600 * listening_us  # one such cell a second
    share = account(steady_radio_us=radio_us).nodes["cpu_share"].iloc[0]
    assert share * 1e6 == pytest.approx(awake_us + 94, rel=0.2)


def test_planned_nodes_sleep_deeply_on_a_board_of_the_users_own():
    grid = {"grid": {"columns": 3, "rows": 1}}
    found = run({"duration_s": 900, "network": grid, "tags": {"per_node": 1}, "radio": {"board": BOARD}})
    assert list(found.nodes["sleep_mw"]) == [2, 0.01, 0.01]
    assert found.summary["energy"]["times_least"] > 1
