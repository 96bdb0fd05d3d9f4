"""`tagloom init`, `check`, `run` and `report`: a scenario's way from a file to its report."""

from pathlib import Path
from typing import Annotated

import typer

from .shared import (
    FiguresOption,
    OutOption,
    ScenarioArgument,
    SetOption,
    print_figures,
    print_remarks,
    print_run,
    progress_bar,
)


def init(
    path: Annotated[Path, typer.Argument(help="The file to write.")] = Path("scenario.yaml"),
    example: Annotated[
        str, typer.Option("--from", metavar="NAME", help="The bundled scenario to copy.")
    ] = "starter",
) -> None:
    """Write a commented scenario, and a JSON Schema that gives editors completion."""
    from ..study import starter

    for written in starter.init(path, example):
        print(f"Wrote {written}")


def check(
    scenario: ScenarioArgument,
    schedule: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also check this stored schedule against the scenario."),
    ] = None,
    overrides: SetOption = None,
) -> None:
    """Check a scenario and its files without running it."""
    from ..study import preflight
    from ..study.scenario import load_scenario

    print("\n".join(preflight.check(load_scenario(scenario, overrides or ()), schedule)))


def run(
    scenario: ScenarioArgument,
    out: OutOption = None,
    overrides: SetOption = None,
    pcap: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write every frame to this capture.")
    ] = None,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a window of time, slot by slot, for Perfetto.")
    ] = None,
    trace_window: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="START END", help="That window, in seconds. By default the last whole period."),
    ] = None,
    figures: FiguresOption = False,
) -> None:
    """Schedule the carriers, simulate the network, and report what the batteries pay."""
    from ..study.results import check_destination, fresh_folder
    from ..study.run import run as run_scenario
    from ..study.scenario import load_scenario

    loaded = load_scenario(scenario, overrides or ())
    check_destination(out or fresh_folder(loaded.name), "simulation", [loaded.source, *loaded.files])
    with progress_bar("Simulating") as progress:
        finished = run_scenario(
            loaded, pcap=pcap, progress=progress, trace=trace, trace_window_s=trace_window
        )
    report = finished.save(out or fresh_folder(loaded.name), figures)
    print_run(finished, report)
    print_figures(report.parent, figures)


def report(
    folder: Annotated[Path, typer.Argument(help="The result folder of a run, a study or a layout.")],
    figures: FiguresOption = False,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Work out a live run's results from its journal again.")
    ] = False,
) -> None:
    """Draw a result folder's report again, and export its figures. A killed live run is rebuilt first."""
    from ..bridge import JOURNAL_NAME
    from ..study.redraw import study_page
    from ..study.results import RUN_FOLDER, open_run
    from ..study.results.figure_files import figures_folder
    from ..study.results.studies import STUDY_FOLDERS

    if rebuild or ((folder / JOURNAL_NAME).exists() and RUN_FOLDER.read_marker(folder) is None):
        from ..study import live

        live.rebuild(folder)
    is_study = any(stored.read_marker(folder) for stored in STUDY_FOLDERS.values())
    finished = None if is_study else open_run(folder)
    page = finished.page() if finished else study_page(folder)
    page.write(folder / "report.html")
    if finished:
        print_run(finished, folder / "report.html")
    else:
        print(page.title)
        print_remarks(page.notes, page.warnings)
        print(f"Report: {folder / 'report.html'}")
    if figures:
        into = figures_folder(folder, figures)
        print(f"Figures: {len(page.export_figures(into))} files in {into}")
