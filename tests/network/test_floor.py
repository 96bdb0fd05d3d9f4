import numpy as np
import pytest

from tagloom.common.errors import InputError
from tagloom.network.floor import FloorSettings
from tagloom.network.generators import links_after_move
from tagloom.network.walls import Walls
from tagloom.study.scenario import load_scenario

NODES = "id,x,y,Role,tx_power_dbm\na,0,0,Root,\nb,10,0,,7\ne,0,10,emitter,30\n"
WALL = {"from_m": [5, -1], "to_m": [5, 1], "loss_db": 6}


def build(save, nodes=NODES, network=(), **sections):
    keys = {"network": {"positions": save(nodes), **dict(network)}, "radio": {"shadowing_db": 0}}
    return load_scenario(keys | sections).build()[0]


def test_walls_and_powers_shape_the_links(save, rows):
    # 10 m lose 42 + 30 dB. An emitter's frames leave at the radio's 0 dBm.
    network = build(save, floor={"walls": [WALL]})
    rssi = {(src, dst): dbm for src, dst, _, dbm, _ in rows(network)}
    assert [rssi[pair] for pair in map(tuple, ("ab", "ba", "ae", "ea"))] == [-78, -71, -72, -72]
    assert (network.roots, network.carrier_power_dbm.tolist()) == ((0,), [0, 7, 30])
    assert sorted(links_after_move(network, network.positions_m, 0).rssi_dbm.round()) == [-78, -72, -72, -71]


def test_the_scenario_overrules_the_table(save):
    network = build(save, network={"roles": {"b": "emitter"}, "tx_power_dbm": {"e": 25}})
    assert (network.emitters.tolist(), network.carrier_power_dbm.tolist()) == ([0, 1, 1], [0, 7, 25])
    with pytest.raises(InputError, match=r"node a cannot send at 20 dBm.*role emitter"):
        build(save, network={"tx_power_dbm": {"a": 20}})
    with pytest.raises(InputError, match="cannot send at -30 dBm; give it -24 to 7 dBm"):
        build(save, network={"tx_power_dbm": {"a": -30}})
    with pytest.raises(InputError, match="'z' is not in the network"):
        build(save, network={"roles": {"z": "relay"}})


def test_a_joint_of_two_walls_counts_once_and_direction_does_not_matter():
    walls = Walls(np.array([[5.0, 0, 5, 4], [5, 8, 5, 4], [0, 6, 9, 6]]), np.array([3.0, 3, 10]))
    assert walls.between(
        np.array([[0.0, 4], [0, 0], [6, 0]]), np.array([[9.0, 4], [8, 8], [9, 5]])
    ).tolist() == [3, 13, 0]
    a, b = np.random.default_rng(0).integers(0, 10, (2, 500, 2)).astype(float)
    assert walls.between(a, b).tolist() == walls.between(b, a).tolist()


@pytest.mark.parametrize("on_a_lattice", [False, True])
def test_many_walls_cost_what_each_does_alone(on_a_lattice):
    rng = np.random.default_rng(3)
    starts_m = rng.uniform(0, 40, (200, 2))
    ends_m = np.hstack([starts_m, starts_m + rng.normal(0, rng.choice([2, 20], (200, 1)), (200, 2))])
    a, b = rng.uniform(-60, 100, (2, 2000, 2))
    if on_a_lattice:  # paths meet the walls' ends and run along the grid's lines
        ends_m, a, b = np.clip(ends_m // 4, 0, 10), a // 10, b // 10
    loss_db = rng.uniform(1, 9, 200)
    alone_db = sum(Walls(ends_m[[n]], loss_db[[n]]).between(a, b) for n in range(200))
    assert np.count_nonzero(alone_db) > 1000
    assert Walls(ends_m, loss_db).between(a, b).tolist() == alone_db.tolist()


def test_links_do_not_depend_on_how_many_are_modelled_at_once(save, monkeypatch):
    whole = build(save, floor={"walls": [WALL]}).links
    monkeypatch.setattr("tagloom.network.generators._BATCH_PAIRS", 2)
    batched = build(save, floor={"walls": [WALL]}).links
    assert len(whole) == 6
    np.testing.assert_equal(vars(batched), vars(whole))


def test_a_table_of_walls(save):
    def walls(text):
        return FloorSettings(walls_file=save(text)).build_walls()

    found = walls("Plan\nstart x (cm);start y (cm);end x (cm);end y (cm);Loss (dB)\n500;0;500;120;6,5\n")
    assert (found.ends_m.tolist(), found.loss_db.tolist()) == ([[5, 0, 5, 1.2]], [6.5])
    for row, message in (("0,0,1,1,-6", "minus"), ("0,0,,1,6", "missing"), ("1,1,1,1,6", "where it begins")):
        with pytest.raises(InputError, match=f"line 2.*{message}"):
            walls(f"x1,y1,x2,y2,loss_db\n{row}\n")
