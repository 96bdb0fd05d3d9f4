"""The parts of a run's report that show how soon readings and packets arrive, and from where."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..report.figure import BLUE, PALETTE, RED, Figure, Series
from ..report.page import PageTable, Part
from ..report.wording import amount
from .contents import RunContents
from .digest import Digest
from .table_writer import PERCENTILES

MOST_BARS = 25
_CURVE_PERCENTS = (*np.arange(0, 99, 0.5).tolist(), 99, 99.5, 99.9, 100)


def latency_part(run: RunContents, digest: Digest) -> Iterator[Part]:
    traffic: Any = run.scenario["traffic"]
    flows = traffic if isinstance(traffic, list) else [traffic]
    named = {"readings": digest.reading_latencies} | {
        f"flow {flow} ({flows[flow]['direction']})" if len(flows) > 1 else "own packets": latencies
        for flow, latencies in sorted(digest.flow_latencies.items())
    }
    if not (named := {name: latencies for name, latencies in named.items() if latencies}):
        return
    series = [
        Series(
            "line", name, latencies.percentiles_s(_CURVE_PERCENTS), _CURVE_PERCENTS, PALETTE[n % len(PALETTE)]
        )
        for n, (name, latencies) in enumerate(named.items())
    ]
    rows = [
        [name, *(amount(value_s, "s") for value_s in latencies.percentiles_s((*PERCENTILES, 100)))]
        for name, latencies in named.items()
    ]
    text = "Of what was delivered, the share that took no longer than each time."
    if digest.reading_latencies:
        start = "the start of its period" if "live" in run.summary else "the tag's answer"
        text += f" A reading's latency runs from {start} to the controller."
    if age_s := run.summary["tags"].get("age_mean_s"):
        text += f" The controller's newest reading of a tag was {amount(age_s, 's')} old on average."
    figure = Figure(
        "latency", "Latency (s)", "Delivered by then (%)", series, height_px=320, y_range=(0, 102)
    )
    yield Part("Latency", text, figure, PageTable(["Of", "Median", "95%", "99%", "Longest"], rows))


def delivery_by_node_part(run: RunContents, digest: Digest) -> Iterator[Part]:
    by_host: Any = run.tags.groupby("host", sort=False)[
        ["readings_delivered", "reads_due", "in_flight"]
    ].sum()
    ended = (by_host["reads_due"] - by_host["in_flight"]).to_dict()
    kinds = {
        "readings of its tags": (by_host["readings_delivered"].to_dict(), ended, BLUE),
        "own packets": (digest.packets_delivered, digest.packets_ended, RED),
    }
    percents = {
        name: {node: 100 * delivered[node] / count for node, count in counts.items() if count}
        for name, (delivered, counts, _) in kinds.items()
    }
    nodes = [node for node in run.nodes["node"] if any(node in shares for shares in percents.values())]
    if not nodes:
        return
    worst = sorted(nodes, key=lambda node: min(shares.get(node, 100) for shares in percents.values()))[
        :MOST_BARS
    ]
    series = [
        Series("bars", name, worst, [shares.get(node, np.nan) for node in worst], kinds[name][2])
        for name, shares in percents.items()
        if shares
    ]
    text = (
        f"The {MOST_BARS} worst of {len(nodes):,} nodes."
        if len(nodes) > MOST_BARS
        else "The worst come first."
    )
    if all(percent == 100 for shares in percents.values() for percent in shares.values()):
        text = f"Nothing was lost at any of the {len(nodes):,} nodes."
    text += " A packet that a root sends counts for its destination." if digest.packets_ended else ""
    yield Part(
        "Delivery by node", text, Figure("delivery-nodes", "Node", "Delivered (%)", series, height_px=320)
    )
