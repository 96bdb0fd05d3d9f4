"""A comparison as a table to read and as the thesis's box plots."""

from collections.abc import Sequence

import pandas as pd

from ..report import Headline, Page, PageTable, Part
from ..report.labels import scheduler_colors
from ..report.tables import BOXES, as_table, box_plot, interval_table
from ..report.wording import amount
from ..results.contrasts import Measure, contrasts_part
from ..results.statistics import BASELINE, BASELINE_OF_A_COMPARISON, PAIRED, mean_intervals

GOALS = {
    "carriers": Measure("Carriers", "carriers", more_is_better=False),
    "length": Measure("Schedule length", "slots", more_is_better=False),
}
NOTES_TITLE = "Notes on the input"
_HEADINGS = {
    "carriers": "carriers",
    "carriers_saved_percent": "carriers saved %",
    "energy_saved_percent": "energy saved %",
    "extra_slots": "extra slots",
    "above_bound_percent": "above bound %",
    "under_margin_percent": "reads under margin %",
    "cpu_s": "CPU s",
}


def compare_table(summary: pd.DataFrame, by: Sequence[str], margin_db: float | None) -> pd.DataFrame:
    headings = dict(_HEADINGS)
    if margin_db is None:
        del headings["under_margin_percent"]
    return interval_table(summary, [*by, "scheduler"], headings)


def margin_text(margin_db: float | None) -> str:
    if margin_db is None:
        return "No interference margin for any scheduler: the thesis's rule."
    return (
        f"An interference margin of {margin_db:g} dB for all schedulers. "
        "The published ones cannot keep it, and their reads under it are counted."
    )


def failures(runs: pd.DataFrame) -> list[str]:
    """A sentence for each scheduler that did not complete every instance."""
    return [
        f"{name} failed on {(~part['completed']).sum():,} of {len(part):,} instances, which its means leave "
        f"out. The first: {part.loc[~part['completed'], 'error'].iloc[0]}"
        for name, part in runs.groupby("scheduler", sort=False)
        if not part["completed"].to_numpy().all()
    ]


def compare_page(
    name: str,
    by: Sequence[str],
    runs: pd.DataFrame,
    table: pd.DataFrame,
    differences: pd.DataFrame,
    margin_db: float | None,
    notes: Sequence[str],
) -> Page:
    others = runs.loc[runs["scheduler"] != BASELINE] if len(set(runs["scheduler"])) > 1 else runs
    overall = mean_intervals(others, ["scheduler"], ["energy_saved_percent"]).to_dict("records")
    note = (
        "Mean saving on TagAlong, the baseline scheduler, in the energy of carriers and reads (the thesis's "
        "Eq. 5.23). That is only part of what a battery pays."
    )
    headlines = [
        Headline(
            f"Energy that {row['scheduler']} saves", amount(row["mean"], "%") if row["n"] else "failed", note
        )
        for row in overall
    ]
    labels = PAIRED | {
        "carriers_saved": "Carriers saved on TagAlong, ΔC",
        "above_bound_percent": "Carriers above the lower bound (%)",
        "cpu_s": "CPU time (s)",
    }
    keys, colors = [*by, "scheduler"], scheduler_colors(runs["scheduler"])
    parts = [
        Part(
            "Means", f"With 95% confidence intervals. {BASELINE_OF_A_COMPARISON}", table=as_table(table, keys)
        ),
        *contrasts_part(differences, GOALS, "the instance"),
        *(
            Part(label, "" if n else BOXES, box_plot(others, metric, label, keys, colors))
            for n, (metric, label) in enumerate(labels.items())
        ),
    ]
    if notes:
        parts.append(Part(NOTES_TITLE, table=PageTable(["Note"], [[note] for note in notes])))
    subtitle = (
        "A scheduler chooses which nodes emit a carrier, and when, so that every battery-free tag is read. "
        f"{runs['instance'].nunique():,} instances, each with its ids shuffled, were given to every "
        f"scheduler. Schedules and formula only; nothing is simulated. {margin_text(margin_db)}"
    )
    return Page(f"Schedulers on {name}", subtitle, headlines, parts, failures(runs))
