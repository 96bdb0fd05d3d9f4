"""`tagloom advise`: which change lengthens the network's life most, or reaches a goal."""

from typing import Annotated

import typer

from .shared import (
    FiguresOption,
    OutOption,
    ScenarioArgument,
    SetOption,
    WorkersOption,
    counting,
    print_figures,
    print_remarks,
    print_table,
)


def advise(
    scenario: ScenarioArgument,
    goal: Annotated[
        list[str] | None, typer.Option(help='Such as "last 5 years" or "read every 10 s". May be repeated.')
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="Places of each kind to simulate.")] = 3,
    seeds: Annotated[int, typer.Option(min=2, help="Simulations of each change.")] = 5,
    out: OutOption = None,
    overrides: SetOption = None,
    workers: WorkersOption = None,
    figures: FiguresOption = False,
) -> None:
    """Find the root, mains-powered node or setting that lengthens the network's life, or reaches a goal."""
    from ..study import advise as study
    from ..study.results import fresh_folder
    from ..study.results.studies import STUDY_FOLDERS
    from ..study.scenario import load_scenario

    loaded = load_scenario(scenario, overrides or ())
    if out:
        STUDY_FOLDERS["advise"].check(out, loaded.files)
    with counting("Simulating") as progress:
        advice = study.advise(
            loaded, goals=goal or (), top=top, seeds=seeds, workers=workers, progress=progress
        )
    report = advice.save(out or fresh_folder(f"{loaded.name}-advice"), figures)
    print_table(advice.table())
    print(*advice.verdict(), sep="\n")
    print_remarks([advice.caveat] if advice.caveat else [])
    print_figures(report.parent, figures)
    print(f"Report: {report}")
