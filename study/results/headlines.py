"""A run's headline figures in words, for the report and for the terminal.

Folders of release 0.1.0 have no figures of whole boards, and are worded as what they are.
"""

from typing import Any

from ..lifetime import SLEEPING_SCHEDULE
from ..report.page import Headline
from ..report.wording import amount, causes, days, share
from .contents import RunContents

PARTS = {"radio": "radio", "cpu": "processor", "sleep": "sleep"}
_NOT_STORED = "This folder is from a release that counted only part of it. Run its scenario.yaml again."


def headlines(run: RunContents) -> list[Headline]:
    """What the batteries pay comes first."""
    summary = run.summary
    measured = [_measured(summary["energy"]["measured"])] if "measured" in summary["energy"] else []
    if not summary["tags"]["count"]:
        return [_battery(run), *measured, _network(summary)]
    return [
        _per_reading(summary),
        _battery(run),
        _readings(summary["tags"]),
        _per_tag(summary),
        *measured,
        _schedule(summary["schedule"], run.scenario["tsch"]["schedule"] == SLEEPING_SCHEDULE),
        _network(summary),
    ]


def _per_reading(summary: dict[str, Any]) -> Headline:
    label, energy = "Energy per reading", summary["energy"]
    if "total_per_reading_uj" not in energy:
        return Headline(label, "not known", _NOT_STORED)
    if energy["total_per_reading_uj"] is None:
        why = summary["lifetime"]["unknown_because"] or "No reading arrived in the steady state."
        return Headline(label, "not known", why)
    parts = ", ".join(f"{mw / energy['total_mw']:.0%} {PARTS[p]}" for p, mw in energy["by_part_mw"].items())
    note = f"All that the battery nodes draw, for each reading that arrives: {parts}."
    if times := energy["times_least"]:
        note += (
            f" That is {amount(times, 'times') if times >= 1.01 else 'within 1% of'} the "
            f"{amount(energy['least_per_reading_uj'], 'µJ')} that no protocol could beat on these boards."
        )
    return Headline(label, amount(energy["total_per_reading_uj"], "µJ"), note)


def _battery(run: RunContents) -> Headline:
    label, lifetime, battery = "First battery lasts", run.summary["lifetime"], run.scenario["battery"]
    if lifetime["first_node"] is None:
        why = lifetime.get("unknown_because", "No node ran on a battery in the steady state.")
        return Headline(label, "not known", why)
    node = run.nodes.set_index("node").loc[lifetime["first_node"]]
    own = battery["nodes"].get(lifetime["first_node"], {})
    cell = battery | {key: value for key, value in own.items() if value is not None}
    note = f"Node {lifetime['first_node']}, on {cell['capacity_mah']:g} mAh at {cell['voltage_v']:g} V"
    if "total_mw" not in node:
        note += (
            f", if it slept at {amount(node['sleep_mw'], 'mW')} and its processor drew nothing. {_NOT_STORED}"
        )
        return Headline(label, f"at most {days(lifetime['first_days'])}", note)
    mode = f" in power mode {node['sleep_mode']}" if cell["sleep_mw"] is None else ""
    note += (
        f", less {100 * lifetime['self_discharge_per_year']:g}% a year of self-discharge. Its "
        f"{lifetime['board']} board draws {amount(node['total_mw'], 'mW')}: radio "
        f"{amount(node['radio_mw'], 'mW')}, processor {amount(node['cpu_mw'], 'mW')}, and "
        f"{amount(node['sleep_mw'], 'mW')} at rest{mode}."
    )
    steady_from_s = run.summary["duration_s"] - lifetime["steady_s"]
    if any(steady_from_s <= event["at_s"] <= run.summary["duration_s"] for event in run.scenario["events"]):
        note += (
            f" That is its mean from {steady_from_s:,.0f} s on, so it counts the scenario's events in that "
            "time as if they kept coming."
        )
    return Headline(label, days(lifetime["first_days"]), note)


def _readings(tags: dict[str, Any]) -> Headline:
    ended = tags["reads_due"] - tags["in_flight"]
    outcomes = [
        f"{tags['readings_delivered']:,} of {ended:,}",
        f"lost: {causes(tags['lost'])}" if tags["lost"] else "",
        f"{tags['in_flight']:,} more were still on their way" if tags["in_flight"] else "",
        f"{tags['unreachable']:,} of {tags['count']:,} tags unreachable" if tags["unreachable"] else "",
    ]
    virtual = "The tags are virtual: a reading says only that the host sensed the carrier." * tags["virtual"]
    sentences = f"{'; '.join(filter(None, outcomes))}.", virtual, tags.get("link_budget_caveat")
    return Headline(
        "Carrier present, and reported" if tags["virtual"] else "Readings delivered",
        share(tags["readings_delivered"], ended),
        " ".join(filter(None, sentences)),
    )


def _per_tag(summary: dict[str, Any]) -> Headline:
    schedule, energy = summary["schedule"], summary["energy"]
    note = (
        "Carriers and reads only, by the source thesis's formula (Eq. 5.23). It leaves out forwarding, "
        "listening, the processor and sleep. TagAlong, the baseline scheduler, would need "
        f"{amount(schedule['tagalong_per_tag_uj'], 'µJ')}."
    )
    if other := energy["other_tag_model"]:
        note += f" Under the {other['name']} model of a tag"
        if other["model_per_tag_uj"] is None:
            note += ", no tag could be read."
        else:
            note += f": {amount(other['model_per_tag_uj'], 'µJ')}"
            note += f", with {other['unreachable']:,} tags unreachable." if other["unreachable"] else "."
    return Headline("Energy per tag", amount(energy["model_per_tag_uj"], "µJ"), note)


def _schedule(schedule: dict[str, Any], planned: bool) -> Headline:
    fewest = schedule["carriers"] == schedule["lower_bound"]
    proof = "No schedule has fewer" if fewest else f"No schedule has fewer than {schedule['lower_bound']:,}"
    spared = (
        " The plan may spend more carriers to spare the weakest battery." if planned and not fewest else ""
    )
    return Headline(
        "Schedule",
        f"{schedule['carriers']:,} carriers",
        f"A carrier is the tone that one node emits so that its neighbours can read their tags. These take "
        f"{schedule['length']:,} slots a period, by the {schedule['scheduler']} scheduler. {proof}; "
        f"TagAlong needs {schedule['tagalong_carriers']:,} in {schedule['tagalong_length']:,} slots.{spared}",
    )


def _measured(measured: dict[str, Any]) -> Headline:
    value = (
        amount(measured["per_read_uj"], "µJ") if measured["verdict"] == "measured" else measured["verdict"]
    )
    note = "From the boards' power in periods with and without reads."
    if interval := measured["interval_uj"]:
        note += (
            f" {measured['confidence']:.0%} confidence interval: {interval[0]:,.0f} to {interval[1]:,.0f} µJ."
        )
    return Headline("Measured energy per read", value, note)


def _network(summary: dict[str, Any]) -> Headline:
    network = summary["network"]
    duty = network["duty_cycle"]
    note = f"{network['joined']:,} of {network['nodes']:,} nodes joined"
    note += " at the end" if "dead" in network else ""
    note += f", and {network['dead']:,} dead" if network.get("dead") else ""
    note += f"; {network['transmissions']:,} transmissions" if network["transmissions"] is not None else ""
    note += f"; radios on for {duty:.2%} of the run." if duty is not None else "."
    if not network["generated"]:
        return Headline("Nodes joined", share(network["joined"], network["nodes"]), note)
    ended = network["generated"] - network["in_flight"]
    outcomes = f"{network['delivered']:,} of {ended:,}"
    outcomes += f", in {amount(network['latency_mean_s'], 's')} on average" if network["delivered"] else ""
    outcomes += f"; lost: {causes(network['lost'])}" if network["lost"] else ""
    outcomes += f"; {network['in_flight']:,} more were still on their way. " if network["in_flight"] else ". "
    return Headline("Own packets delivered", share(network["delivered"], ended), outcomes + note)
