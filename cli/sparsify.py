"""`tagloom sparsify`: link sparsification policies side by side."""

from .shared import (
    FiguresOption,
    OutOption,
    ScenarioArgument,
    SetOption,
    print_figures,
    print_remarks,
    progress_bar,
)


def sparsify(
    scenario: ScenarioArgument,
    out: OutOption = None,
    overrides: SetOption = None,
    figures: FiguresOption = False,
) -> None:
    """Compare link sparsification policies on a scenario's network, or on random conflict graphs."""
    from rich.console import Console
    from rich.table import Column, Table

    from ..study.results import fresh_folder
    from ..study.results.studies import STUDY_FOLDERS
    from ..study.scenario import load_scenario
    from ..study.sparsify import compare_policies

    loaded = load_scenario(scenario, overrides or ())
    if out:
        STUDY_FOLDERS["sparsify"].check(out, [loaded.source, *loaded.files])
    with progress_bar("Comparing") as progress:
        comparison = compare_policies(loaded, progress=progress)
    report = comparison.save(out or fresh_folder(f"{loaded.name}-sparsify"), figures)
    page = comparison.page()
    for part in page.parts:
        if part.table:
            first, *others = part.table.columns
            columns = [Column(first, no_wrap=True), *(Column(name, justify="right") for name in others)]
            table = Table(
                *columns,
                title=part.title,
                title_justify="left",
                caption=part.text,
                caption_justify="left",
                box=None,
            )
            for row in part.table.rows:
                table.add_row(*map(str, row))
            Console(width=110, markup=False).print(table, "")
    for headline in page.headlines:
        print(f"{headline.label}: {headline.value} {headline.note}")
    print_remarks(page.notes)
    print(f"Report: {report}")
    print_figures(report.parent, figures)
