"""`tagloom sweep`: a grid of scenario keys times seeds."""

from pathlib import Path
from typing import Annotated

import typer

from .shared import (
    FiguresOption,
    ScenarioArgument,
    SetOption,
    WorkersOption,
    counting,
    print_figures,
    print_remarks,
    print_table,
)


def sweep(
    scenario: ScenarioArgument,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B", help="A scenario key and its values, such as tags.per_node=2,5,10."),
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, help="Runs of each combination. By default sweep.seeds, or 10.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The result folder. By default this sweep's own, under results/."),
    ] = None,
    overrides: SetOption = None,
    workers: WorkersOption = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on the dask scheduler at this address.")
    ] = None,
    figures: FiguresOption = False,
) -> None:
    """Simulate every combination of some keys over many seeds. The same command resumes a stopped sweep."""
    from ..common.errors import TagloomError
    from ..study.scenario import load_scenario
    from ..study.sweep import parse_vary, plan

    # A key that is set is no longer varied by the scenario's own sweep section.
    fixed = [assignment.partition("=")[0].strip() for assignment in overrides or ()]
    planned = plan(load_scenario(scenario, overrides or ()), parse_vary(vary or ()), seeds, fixed)
    folder = out or planned.default_folder
    with counting("Sweeping") as progress:
        found = planned.run(folder, workers=workers, cluster=cluster, figures=figures, progress=progress)
    print_table(found.table())
    for verdict in found.verdicts():
        print(verdict)
    print_remarks(found.notes, found.warnings)
    print_figures(folder, figures)
    print(f"Table: {folder / 'summary.csv'}\nReport: {folder / 'report.html'}")
    if len(found.failed):
        raise TagloomError(
            f"{len(found.failed):,} runs failed; see runs.csv. The same command tries them again"
        )
