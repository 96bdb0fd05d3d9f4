"""`tagloom place`: the nodes to buy for a floor, and where they go."""

from typing import Annotated

import typer

from .shared import (
    FiguresOption,
    OutOption,
    ScenarioArgument,
    SetOption,
    print_figures,
    print_headlines,
    print_remarks,
    progress_bar,
)


def place(
    scenario: ScenarioArgument,
    out: OutOption = None,
    overrides: SetOption = None,
    survive_failure: Annotated[
        bool, typer.Option("--survive-failure", help="Any one relay or emitter may fail.")
    ] = False,
    simulate: Annotated[bool, typer.Option(help="Confirm the layout by simulating its reads.")] = True,
    figures: FiguresOption = False,
) -> None:
    """Find the cheapest hosts, emitters and relays with which every tag on a floor is read."""
    from ..study import place as study
    from ..study.place.results import PLACEMENT_FOLDER, SCENARIO
    from ..study.results import fresh_folder
    from ..study.scenario import load_scenario

    loaded = load_scenario(scenario, [*(overrides or ()), *["place.survive_failure=true"] * survive_failure])
    if out:
        PLACEMENT_FOLDER.check(out, [*loaded.files, loaded.source])
    with progress_bar("Placing") as progress:
        plan = study.place(loaded, simulate=simulate, progress=progress)
    report = plan.save(out or fresh_folder(f"{loaded.name}-layout"), figures)
    page = plan.page()
    print_headlines(page.headlines)
    print_remarks(page.notes, page.warnings)
    print_figures(report.parent, figures)
    print(f"Scenario: {report.with_name(SCENARIO)}\nReport: {report}")
