"""What the run report's script, `report/network.js`, knows of each node and tag."""

from typing import Any

import pandas as pd

from ...control.trace import EVENTS
from ..report.interactive import plotly_text, plotly_trace
from .contents import RunContents
from .digest import DEAD, IN_SYNC, OUT_OF_SYNC, Digest, Gap
from .headlines import PARTS
from .network_map import SLOT_TRACES, TROUBLES, NetworkMap
from .story import deed


def explorer_data(run: RunContents, plan: NetworkMap, digest: Digest) -> dict[str, Any]:
    """Tables as columns, in which nodes go by their rows and what is not known is None."""
    nodes, tags = run.nodes, run.tags
    rows = {node: row for row, node in enumerate(nodes["node"])}
    lost = tags.filter(regex="^lost_")
    tag_rows = {tag: row for row, tag in enumerate(tags["tag"])}
    return {
        "replay": _replay(run, plan, digest, rows) if digest.changes else None,
        "gaps": [
            {"tags": [tag_rows[tag] for tag in gap.hosts], "text": _gap_text(gap)} for gap in digest.gaps
        ],
        "maps": plan.names,
        "slots": len(run.schedule.slots),
        "slot_traces": SLOT_TRACES,
        "nodes": {
            "name": list(rows),
            "x": plan.places[:, 0].tolist(),
            "y": plan.places[:, 1].tolist(),
            "floor": plan.floors.tolist(),
            "parent": [rows.get(parent) for parent in nodes["parent"]],
            "root": nodes["root"].tolist(),
            "mains": nodes["mains"].tolist(),
            "state": nodes["state"].tolist() if "state" in nodes else [None] * len(nodes),
            "draw_mw": {name: _numbers(nodes[f"{p}_mw"]) for p, name in PARTS.items() if f"{p}_mw" in nodes},
            "days": _numbers(nodes["lifetime_days"]),
        },
        "tags": {
            "name": tags["tag"].tolist(),
            "x": _numbers(plan.tag_places[:, 0], 9),
            "y": _numbers(plan.tag_places[:, 1], 9),
            "host": [rows[host] for host in tags["host"]],
            "carrier": [rows.get(carrier) for carrier in tags["carrier"]],
            "slot": [None if pd.isna(slot) else int(slot) for slot in tags["slot"]],
            "reason": tags["reason"].tolist(),
            "delivered": tags["readings_delivered"].tolist(),
            "ended": (tags["reads_due"] - tags["in_flight"]).tolist(),
            "lost": {
                name.removeprefix("lost_").replace("_", " "): lost[name].tolist() for name in lost.columns
            },
        },
    }


def _replay(run: RunContents, plan: NetworkMap, digest: Digest, rows: dict[str, int]) -> dict[str, Any]:
    """For `report/replay.js`."""
    states = [OUT_OF_SYNC, IN_SYNC, DEAD]
    return {
        "duration_s": run.summary["duration_s"],
        "step_s": digest.replay_step_s,
        "states": states,
        "troubles": list(TROUBLES),
        "traces": [plotly_trace(series, series.color or "") for series in plan.replayed_series()],
        "changes": [
            (change.time_s, rows[change.node], states.index(change.state), rows.get(change.parent))
            for change in digest.changes
            if change.node in rows
        ],
        "events": [
            {"time_s": e.time_s, "node": rows[e.node], "label": plotly_text(f"{e.time_s:,.0f} s: {deed(e)}")}
            for e in digest.milestones
            if e.node in rows and (e.event not in EVENTS or "live" in run.summary)
        ],
    }


def _gap_text(gap: Gap) -> str:
    end = "the end" if gap.back_s is None else f"{gap.back_s:,.0f} s"
    return f"from {gap.start_s:,.0f} s to {end}"


def _numbers(column: Any, digits: int = 5) -> list[float | None]:
    return [None if pd.isna(value) else float(f"{value:.{digits}g}") for value in column]
