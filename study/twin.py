"""A live run beside its simulated twin: the same nodes, tags and settings on the links that were measured."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ..common.errors import InputError
from ..common.spreadsheet import write_csv
from ..common.workers import Progress
from ..network import read_network
from ..sim.run import World
from .live.folder import LINKS_NAME
from .report import Page, PageTable, Part
from .results import TWIN_FILES, TWIN_NAME, Run, check_destination, open_run
from .run import prepare, run
from .scenario import Overrides, Scenario, load_scenario

_OF_THE_PLACE = ("network", "events", "mobility", "interference", "live", "firmware")
_FIGURES: dict[str, Callable[[dict[str, Any]], float | None]] = {
    "Energy per reading, µJ": lambda s: s["energy"].get("total_per_reading_uj"),
    "First battery lasts, days": lambda s: s["lifetime"]["first_days"] if "total_mw" in s["energy"] else None,
    "Nodes joined": lambda s: s["network"]["joined"],
    "Carriers": lambda s: s["schedule"]["carriers"],
    "Schedule length, slots": lambda s: s["schedule"]["length"],
    "Tags unreachable": lambda s: s["tags"]["unreachable"],
    "Reads due": lambda s: s["tags"]["reads_due"],
    "Readings delivered": lambda s: s["tags"]["readings_delivered"],
    "Energy per tag (Eq. 5.23), µJ": lambda s: s["energy"]["model_per_tag_uj"],
    "Energy per read, µJ": lambda s: s["energy"]["per_read_uj"],
    "Radio per delivered reading, µJ": lambda s: s["energy"]["per_delivered_uj"],
    "Duty cycle, %": lambda s: s["network"]["duty_cycle"] and 100 * s["network"]["duty_cycle"],
}


@dataclass(frozen=True, eq=False)
class Twins:
    live: Run
    twin: Run
    table: pd.DataFrame
    """Each figure in the live run and in the twin, and the twin's difference in percent."""
    warnings: tuple[str, ...]
    report: Path


def twin(folder: Path | str, overrides: Overrides = (), progress: Progress | None = None) -> Twins:
    """Simulate the live run in `folder`, and write its results and the comparison into `folder`/twin.

    Args:
        folder: What `live` or `survey` wrote.
        overrides: Changes to the twin's scenario, as `load_scenario` takes them.
        progress: Is told `(done, total)`, in simulated seconds.

    Returns:
        Both runs, and a `table` of their figures side by side.

    Raises:
        InputError: The folder holds no live run with a survey, or an override is wrong.

    Example:
        With an emulated live run in the folder `rehearsal`:

        >>> list(twin("rehearsal").table)
        ['figure', 'emulation', 'simulation', 'difference_percent']
    """
    folder = Path(folder)
    real = open_run(folder)
    if "live" not in real.summary or not (folder / LINKS_NAME).is_file():
        raise InputError(f"{folder} is no live run's folder; give one that `tagloom live` or `survey` wrote")
    if not real.summary["control"]["surveys"]:
        raise InputError(f"the run in {folder} completed no survey, so there are no links to simulate")
    scenario, out = load_scenario(twin_scenario(real, folder), overrides), folder / TWIN_NAME
    check_destination(out, "simulation")
    simulated = run(scenario, progress=progress)
    rows = [(label, figure(real.summary), figure(simulated.summary)) for label, figure in _FIGURES.items()]
    basis = real.summary["basis"]
    table = pd.DataFrame(rows, columns=["figure", basis, "simulation"]).astype(
        {basis: float, "simulation": float}
    )
    table["difference_percent"] = 100 * (table["simulation"] / table[basis].where(table[basis] != 0) - 1)
    warnings = tuple(_differences(real, simulated, scenario))
    subtitle = f"A run in {basis} beside a simulation on the links that it measured."
    parts = [
        Part("Figures", table=PageTable(["", basis.capitalize(), "Simulation", "Difference"], shown(table)))
    ]
    table_name, page_name = TWIN_FILES
    with simulated.saving(out) as staging:
        write_csv(table, staging / table_name)
        Page(f"{real.name} and its twin", subtitle, (), parts, warnings).write(staging / page_name)
    return Twins(real, simulated, table, warnings, out / page_name)


def twin_scenario(real: Run, folder: Path) -> Scenario:
    """The live run's scenario, with the measured links and the tags where they were."""
    values = {key: value for key, value in real.scenario.items() if key not in _OF_THE_PLACE}
    tags = {
        "per_node": None,
        "count": None,
        "file": folder.resolve() / "tags.csv" if len(real.tags) else None,
    }
    values |= {
        "duration_s": real.summary["duration_s"],
        "network": {"links": folder.resolve() / LINKS_NAME, "roots": [real.summary["live"]["root"]]},
        "radio": values["radio"] | {"model": None},
        "tags": values["tags"] | tags,
    }
    return load_scenario(values, _premises(real, folder))


def _premises(real: Run, folder: Path) -> dict[str, Any]:
    """The keys that give the twin what a survey cannot measure: roles, powers and the tags' places."""
    stated = real.scenario
    if not stated["network"] or stated["live"]["iotlab"]:
        return {}
    try:
        sections = {key: stated[key] for key in ("seed", "duration_s", "network", "radio", "tags")}
        network, tags = load_scenario(sections).build()
    except InputError:
        if "emitter" in real.nodes:
            raise
        return {}  # the folder was moved away from its inputs, and is enough without them
    linked = set(read_network(folder / LINKS_NAME).ids)
    if not linked <= set(network.ids):
        return {}  # the scenario's network was only for rehearsals
    keys: dict[str, Any] = {
        "network.roles": {name: role for name, role in network.roles.items() if name in linked},
        "network.tx_power_dbm": {name: dbm for name, dbm in network.powers_dbm.items() if name in linked},
    }
    if len(real.tags) and tags.positioned.any() and stated["tags"]["file"]:
        keys |= {"network.positions": folder.resolve() / "nodes.csv", "tags.file": stated["tags"]["file"]}
    return keys


def shown(table: pd.DataFrame) -> list[list[str]]:
    """The comparison's rows as text."""

    def number(value: float) -> str:
        return "-" if pd.isna(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    return [
        [label, number(real), number(simulated), "-" if pd.isna(difference) else f"{difference:+.1f}%"]
        for label, real, simulated, difference in table.itertuples(index=False)
    ]


def _differences(real: Run, simulated: Run, scenario: Scenario) -> Iterator[str]:
    layout, live = World(prepare(scenario)).layout, real.summary["live"]
    if (layout.frame, layout.slot_us) != (live["slotframe_slots"], live["slot_us"]):
        yield (
            f"The nodes had a shared cell every {live['slotframe_slots']} slots of {live['slot_us']:,} µs, "
            f"and the twin every {layout.frame} of {layout.slot_us:,}; match them with --set tsch.KEY=VALUE."
        )
    yield from (f"Live: {warning}" for warning in real.summary["warnings"])
    yield from (f"Twin: {warning}" for warning in simulated.summary["warnings"])
