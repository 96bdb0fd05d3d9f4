"""Made-up floors for the placement benchmark: a kind, a number of tags and a seed give a scenario."""

import math
from pathlib import Path
from typing import Any

import numpy as np

AREA_PER_TAG_M2 = {"office": 2.7, "shelves": 1.5, "hall": 2.7, "yard": 60.0, "maze": 3.0, "lattice": 3.0}


def floor_scenario(kind: str, tags: int, seed: int, folder: Path) -> dict[str, Any]:
    """The keys of a scenario for `place`. Its table of tags is written into `folder`.

    office: rooms with walls and the default radio, tags anywhere. shelves: rows of racks, tags along them.
    hall: no walls, and nearly free space. yard: knots of tags so far apart that they need relays.
    maze: a short wall at any angle for every two tags. lattice: a hall with its tags on an exact grid.
    """
    rng = np.random.default_rng([seed, tags])
    depth_m = math.sqrt(tags * AREA_PER_TAG_M2[kind] / (aspect := rng.uniform(1.2, 2.5)))
    size_m = np.array([aspect * depth_m, depth_m]).round(1)
    tags_m, walls = rng.uniform(0, size_m, (tags, 2)), []
    radio: dict[str, Any] = {}
    if kind == "office":
        for x_m in np.arange(rng.uniform(4, 7), size_m[0], rng.uniform(5, 8)):
            walls.append(([x_m, 0], [x_m, size_m[1]], rng.choice([3, 6])))
        for y_m in np.arange(rng.uniform(4, 7), size_m[1], rng.uniform(6, 9)):
            walls.append(([0, y_m], [size_m[0], y_m], 5))
    elif kind == "shelves":
        rows_m = np.arange(1.5, size_m[1] - 0.5, 3.0)
        tags_m[:, 1] = rng.choice(rows_m, tags) + rng.choice([-0.3, 0.3], tags)
        walls = [([1, y_m], [size_m[0] - 1, y_m], 4) for y_m in rows_m]
        radio = {"rssi_at_1m_dbm": -40, "exponent": 2.4, "shadowing_db": 2}
    elif kind == "maze":
        starts_m = rng.uniform(0, size_m, (tags // 2, 2))
        walls = [(a, a + rng.normal(0, 2.5, 2), rng.choice([2, 4, 8, 12])) for a in starts_m]
        radio = {"rssi_at_1m_dbm": -40, "exponent": 2.4, "shadowing_db": 2}
    elif kind in ("hall", "lattice"):
        if kind == "lattice":
            pitch_m, rows = rng.uniform(1.2, 2.4), round(math.sqrt(tags / aspect))
            tags_m = (np.column_stack(np.divmod(np.arange(tags), rows)) + 0.5) * pitch_m
            size_m = (tags_m.max(axis=0) + pitch_m / 2).round(1)
        radio = {"rssi_at_1m_dbm": -40, "exponent": 2.1, "shadowing_db": 1}
    else:
        knots_m = rng.uniform(2, size_m - 2, (max(tags // 12, 2), 2))
        tags_m = np.clip(
            knots_m[rng.integers(len(knots_m), size=tags)] + rng.normal(0, 0.7, (tags, 2)), 0, size_m
        )
        radio = {"exponent": 3.3, "shadowing_db": 3}
    table = folder / f"{kind}-{tags}-{seed}.csv"
    table.write_text("tag,x,y\n" + "".join(f"t{i},{x:.2f},{y:.2f}\n" for i, (x, y) in enumerate(tags_m)))
    listed = [
        {"from_m": np.round(a, 2).tolist(), "to_m": np.round(b, 2).tolist(), "loss_db": float(loss_db)}
        for a, b, loss_db in walls
    ]
    return {
        "seed": seed,
        "floor": {"size_m": size_m.tolist(), "walls": listed},
        "radio": radio,
        "tags": {"file": str(table)},
        "place": {"emitter_dbm": 30},
    }
