"""Where on the floor a layout could read one more tag."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ...radio.propagation import Floats
from .brief import Brief
from .layout import Layout

# Chosen: the grid is about as fine as a page shows it.
POINTS, MOST_ALONG, NEAREST_NODES = 20_000, 400, 8


def coverage_table(brief: Brief, layout: Layout) -> pd.DataFrame:
    """`x_m`, `y_m`, `z_m` and `margin_db` on a grid, at the usual height of each storey's tags."""
    storey = brief.tags_m[:, 2] // brief.radio.floor_height_m
    heights_m = [np.quantile(brief.tags_m[storey == n, 2], 0.5, method="lower") for n in np.unique(storey)]
    size_m = np.maximum(brief.corners_m[1] - brief.corners_m[0], 1.0)
    counts = np.clip(size_m / np.sqrt(size_m.prod() * len(heights_m) / POINTS), 2, MOST_ALONG).astype(int)
    grid_m = brief.corners_m[0] + (np.indices(counts).reshape(2, -1).T + 0.5) * size_m / counts
    points_m = np.vstack([np.column_stack([grid_m, np.full(len(grid_m), z_m)]) for z_m in heights_m])
    table = pd.DataFrame(points_m.round(3), columns=["x_m", "y_m", "z_m"])
    return table.assign(margin_db=_margins_db(brief, layout, points_m).round(1))


def _margins_db(brief: Brief, layout: Layout, points_m: Floats) -> Floats:
    """At each point, the margin of the best of its nearest hosts with the best other node's carrier."""
    sites, parts = layout.sites, []
    for kind in (sites.reads, ~sites.routes):
        if len(nodes := np.flatnonzero(layout.used & kind)):
            nearest = KDTree(sites.places_m[nodes]).query(points_m, min(NEAREST_NODES, len(nodes)))[1]
            parts.append(nodes[nearest.reshape(len(points_m), -1)])
    near = np.hstack(parts)
    loss_db = brief.paths.leg_db(sites.places_m[near.ravel()], np.repeat(points_m, near.shape[1], axis=0))
    loss_db = loss_db.reshape(near.shape)
    needed_dbm = np.where(sites.reads[near], brief.needed_dbm(loss_db, sites.frame_dbm[near]), np.inf)
    is_host = np.arange(near.shape[1]) == needed_dbm.argmin(axis=1)[:, None]
    level_dbm = np.where(is_host, -np.inf, sites.carrier_dbm[near] - loss_db).max(axis=1)
    return level_dbm - needed_dbm.min(axis=1) + brief.fade_margin_db
