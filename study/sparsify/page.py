"""The report of a comparison of link sparsification policies."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...sparsify.settings import SparsifySettings
from ..report.figure import BLUE, GREEN, GREY, ORANGE, PINK, RED, SKY, Figure, Series
from ..report.page import Headline, Page, PageTable, Part

COLORS = {
    "dense": GREY,
    "threshold": ORANGE,
    "history": PINK,
    "gcn": GREEN,
    "gnn": BLUE,
    "gnn-cutoffs": SKY,
    "turns": RED,
}
HEADLINE_UTILITIES = (0.69, 0.9)
PUBLISHED = {
    "global threshold": (0.0022, 0.591),
    "ICASSP GCN": (0.0041, 0.691),
    "best journal GCN": (0.0015, 0.617),
}
"""Messages and utility at cut-off 0.95 in the authors' result tables, under their own utilities."""

FIGURES = (
    *("utility-messages", "utility-broadcasts", "degree", "utility-density"),
    *("backlog-mean", "backlog-p95", "energy-latency", "backlog"),
)
TABLE_TITLES = ("Backlog", "What contention costs this network")
"""With `FIGURES`: what one study's page may have and another's may lack."""
_UTILITY = "Utility (share of dense)"
STATE_COLUMNS = {
    "utility": "Utility",
    "messages": "Messages",
    "broadcasts": "Broadcasts",
    "degree": "Degree",
    "messages_vs_threshold": "Messages / threshold's",
    "broadcasts_vs_threshold": "Broadcasts / threshold's",
}
QUEUE_COLUMNS = {
    "messages": "Messages",
    "broadcasts": "Broadcasts",
    "degree": "Degree",
    "backlog_mean": "Mean backlog",
    "backlog_p95": "95th pct.",
    "link_backlog_max": "Worst link's mean",
    "backlog_mean_vs_threshold": "Mean / threshold's",
    "backlog_p95_vs_threshold": "95th / threshold's",
}
READING_COLUMNS = {
    "readings_delivered": "Delivered",
    "readings_late": "Late",
    "latency_mean_s": "Latency (s)",
    "messages_per_reading": "Messages",
    "broadcasts_per_reading": "Broadcasts",
    "messages_uj_per_reading": "Messages (µJ)",
    "broadcasts_uj_per_reading": "Broadcasts (µJ)",
    "data_uj_per_reading": "Data (µJ)",
}
PACKET_COLUMNS = {"packets_delivered": "Delivered", "latency_mean_s": "Latency (s)"} | {
    name.removesuffix("_per_reading"): title
    for name, title in READING_COLUMNS.items()
    if name.endswith("_per_reading")
}


def comparison_page(
    name: str,
    settings: SparsifySettings,
    seed: int,
    states: pd.DataFrame,
    each_graph: pd.DataFrame,
    queues: pd.DataFrame,
    notes: Sequence[str],
) -> Page:
    graphs = each_graph.drop_duplicates("graph")
    if settings.graphs:
        subject = f"{len(graphs):,} {settings.graphs.model} conflict graphs"
        headlines = _state_headlines(states) + _queue_headlines(queues)
        parts = _state_parts(settings, states, each_graph) + _queue_parts(queues, settings.slots)
    else:
        subject = f"{graphs['links'].sum():,} uplinks of conflict degree {graphs['mean_degree'].mean():.1f}"
        headlines = _network_headlines(queues) + _state_headlines(states)[-1:]
        parts = _network_parts(queues) + _state_parts(settings, states, each_graph)
    return Page(
        f"Link sparsification: {name}",
        "Links that compete for the air must exchange messages to agree on who sends. A policy keeps some of "
        "them out of that contention, which saves messages and costs utility: the worth of the links that "
        "get to send. Under dense all contend, and under threshold those whose utility is above one level. "
        f"Simulation of {subject}. Contention: {settings.contention}. Overhead: {settings.overhead}. "
        f"Seed {seed}.",
        headlines,
        parts,
        notes=notes,
    )


def _state_headlines(states: pd.DataFrame) -> list[Headline]:
    ours = states.query("policy == 'gnn'").dropna().to_dict("records")
    nearest = [
        min(ours, key=lambda row: abs(row["utility"] - utility)) for utility in HEADLINE_UTILITIES if ours
    ]
    return [
        Headline(
            f"GNN messages at utility {row['utility']:.2f}",
            _number(row["messages_vs_threshold"]),
            f"of the global threshold's at the same utility, "
            f"and {_number(row['broadcasts_vs_threshold'])} of its broadcasts.",
        )
        for row in {row["knob"]: row for row in nearest}.values()
    ]


def _queue_headlines(queues: pd.DataFrame) -> list[Headline]:
    ours = queues.query("policy == 'gnn'").dropna()
    if ours.empty:
        return []
    mean, tail = (_number(max(ours[f"backlog_{name}_vs_threshold"])) for name in ("mean", "p95"))
    note = f"of the global threshold's mean at equal messages, and {tail} of its 95th percentile, at worst."
    return [Headline("GNN backlog", mean, note)]


def _network_headlines(queues: pd.DataFrame) -> list[Headline]:
    rows: list[Any] = queues.dropna().to_dict("records")
    ours = [row for row in rows if row["policy"] == "gnn"]
    ours.sort(key=lambda row: abs(row["knob"] - 0.9))
    shown = [row for row in rows if row["policy"] == "dense"] + ours[:1]
    return [
        Headline(
            f"Contention per reading, {_name(row['policy'], row['knob'])}",
            f"{_number(row['broadcasts_uj_per_reading'])} µJ",
            f"as broadcasts, or {_number(row['messages_uj_per_reading'])} µJ as point-to-point messages. "
            f"{row['readings_delivered']:,} of {row['readings_due']:,} delivered, "
            f"in {_number(row['latency_mean_s'])} s on average.",
        )
        for row in shown
    ]


def _state_parts(settings: SparsifySettings, states: pd.DataFrame, graphs: pd.DataFrame) -> list[Part]:
    curves = _curves(states, "messages", "utility")
    if (family := settings.graphs) and family == type(family)(each=family.each):
        x, y = zip(*PUBLISHED.values(), strict=True)
        curves.append(Series("points", "published, cut-off 0.95", x, y, "#000000", labels=list(PUBLISHED)))
    parts = [
        Part(
            "Utility against messages",
            "Every policy sees the same utilities, drawn from the benchmark distribution, and the local "
            "greedy scheduler resolves each state. Figures are ratios to the dense scheduler, averaged over "
            "graphs. The number after a policy is its knob. The last two columns compare with the global "
            "threshold at equal utility.",
            Figure(
                "utility-messages", "Point-to-point messages (share of dense)", _UTILITY, curves, log_x=True
            ),
            _table(states, STATE_COLUMNS),
        ),
        Part(
            "Utility against broadcasts",
            "Every contending link broadcasts, even one with no rival, so freeing such links costs here.",
            Figure(
                "utility-broadcasts",
                "Broadcasts (share of dense)",
                _UTILITY,
                _curves(states, "broadcasts", "utility"),
                log_x=True,
            ),
        ),
        Part(
            "Degree",
            "A contending link's mean number of contending neighbours, as a ratio to the dense graph's.",
            Figure(
                "degree",
                _UTILITY,
                "Conflict degree (share of dense)",
                _curves(states, "utility", "degree"),
                log_y=True,
            ),
        ),
    ]
    return parts + ([_density_part(states, graphs)] if len(set(graphs["graph"])) > 1 else [])


def _density_part(states: pd.DataFrame, graphs: pd.DataFrame) -> Part:
    nearest = states.loc[
        (states["utility"] - HEADLINE_UTILITIES[0]).abs().groupby(states["policy"], sort=False).idxmin()
    ]
    series = []
    for policy, knob in nearest.loc[nearest["policy"] != "dense", ["policy", "knob"]].itertuples(index=False):
        own = graphs[(graphs["policy"] == policy) & (graphs["knob"] == knob)]
        series.append(
            Series(
                "points",
                _name(policy, knob),
                own["mean_degree"].tolist(),
                own["utility"].tolist(),
                COLORS[policy],
                float(np.clip(35 / np.sqrt(len(own)), 3, 7)),
            )
        )
    text = f"One point for each graph, at the knob whose mean utility is nearest {HEADLINE_UTILITIES[0]}."
    return Part(
        "Utility by density",
        text,
        Figure("utility-density", "Mean degree of the conflict graph", _UTILITY, series),
    )


def _queue_parts(queues: pd.DataFrame, slots: int) -> list[Part]:
    def figure(name: str, column: str, label: str) -> Figure:
        return Figure(
            name,
            "Point-to-point messages a slot",
            label,
            _curves(queues, "messages", column),
            log_x=True,
            log_y=True,
        )

    return [
        Part(
            "Backlog",
            f"Queueing runs of {slots:,} slots, with the same arrivals and rates for every policy. "
            "Messages are per graph and slot, and backlogs in packets over all links and slots. "
            "The last two columns compare with the global threshold at equal messages.",
            figure("backlog-mean", "backlog_mean", "Mean backlog (packets)"),
            _table(queues, QUEUE_COLUMNS),
        ),
        Part("Backlog's tail", "", figure("backlog-p95", "backlog_p95", "95th-percentile backlog (packets)")),
    ]


def _network_parts(queues: pd.DataFrame) -> list[Part]:
    first = queues.to_dict("records")[0]
    if first["readings_due"]:
        columns, suffix, unit = READING_COLUMNS, "_per_reading", "per delivered reading"
    else:
        columns, suffix, unit = PACKET_COLUMNS, "", "in all"
    energy = _curves(queues, "latency_mean_s", f"broadcasts_uj{suffix}")
    backlog = _curves(queues, "broadcasts", "backlog_mean_frames")
    return [
        Part(
            "What contention costs this network",
            f"{first['readings_due']:,} readings and {first['packets_generated']:,} packets go to a root. "
            f"Counts and energy are {unit}. Contention is priced twice: as point-to-point messages, and as "
            "broadcasts. Energy is the air time of sending and receiving; idle listening and reading the "
            "tags are left out. A reading older than two periods is late.",
            Figure("energy-latency", "Mean latency (s)", "Energy of broadcasts (µJ)", energy, log_x=True),
            _table(queues, columns),
        ),
        Part(
            "Backlog",
            "",
            Figure("backlog", "Broadcasts in all", "A link's mean backlog (frames)", backlog, log_y=True),
        ),
    ]


def _curves(table: pd.DataFrame, x: str, y: str) -> list[Series]:
    curves = []
    for policy, rows in table[(table[x] > 0) & (table[y] > 0)].groupby("policy", sort=False):
        labels = [_name(str(policy), knob) for knob in rows["knob"]]
        curves.append(
            Series(
                "curve", str(policy), rows[x].tolist(), rows[y].tolist(), COLORS[str(policy)], labels=labels
            )
        )
    return curves


def _table(table: pd.DataFrame, columns: Mapping[str, str]) -> PageTable:
    rows = [
        [_name(row["policy"], row["knob"]), *(_number(row[name]) for name in columns)]
        for row in table.to_dict("records")
    ]
    return PageTable(["Policy", *columns.values()], rows)


def _name(policy: str, knob: float) -> str:
    return policy if policy == "dense" else f"{policy} {knob:g}"


def _number(value: float) -> str:
    if np.isnan(value):
        return "-"
    return (
        f"{value:,.0f}" if value >= 100 else np.format_float_positional(value, 3, fractional=False, trim="-")
    )
