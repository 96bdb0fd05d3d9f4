"""What several commands share: their options, results on stdout, and progress on stderr."""

import logging
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

if TYPE_CHECKING:
    import pandas as pd

    from ..study.report import Headline
    from ..study.results import Run

log = logging.getLogger(__name__)

ScenarioArgument = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A scenario file, or a bundled scenario's name.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a scenario key, such as tags.period_s=120."),
]
OutOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The result folder. By default a new one under results/.")
]
WorkersOption = Annotated[
    int | None, typer.Option(min=1, help="Local processes. By default one for each core.")
]
FiguresOption = Annotated[
    Any,
    typer.Option(
        "--figures",
        metavar="[DIR]",
        # False without the option, True for the result's own figures/, and otherwise a folder.
        parser=lambda given: given if isinstance(given, bool) else Path(given) if given else True,
        show_default=False,
        help="Export figures as SVG and PDF, and tables as LaTeX. By default into the result's figures/.",
    ),
]
_LOG_EVERY_S = 5


class CommandWithFigures(TyperCommand):
    """A command whose `--figures` may stand without its folder, which typer's options cannot."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--figures" in args:
            at = args.index("--figures")
            names_folder = at + 1 < len(args) and not args[at + 1].startswith("-")
            if names_folder:  # unless that word is the command's argument, as in `compare --figures office`
                others = self.make_parser(ctx).parse_args([*args[:at], "--figures=", *args[at + 2 :]])[0]
                names_folder = all(
                    isinstance(others.get(p.name or ""), str) for p in self.params if p.required
                )
            if not names_folder:
                args = [*args[:at], "--figures=", *args[at + 1 :]]
        return super().parse_args(ctx, args)


def print_figures(folder: Path, figures: bool | Path) -> None:
    """Say where the figures of the result in `folder` went, if any were asked for."""
    from ..study.results.figure_files import figures_folder

    if figures:
        print(f"Figures: {figures_folder(folder, figures)}")


def print_headlines(headlines: "Iterable[Headline]") -> None:
    for headline in headlines:
        print(f"{headline.label}: {headline.value}")
        print(textwrap.fill(headline.note, 100, initial_indent="    ", subsequent_indent="    "))


def print_remarks(notes: Iterable[str], warnings: Iterable[str] = ()) -> None:
    for note in notes:
        print(f"Note: {note}")
    for warning in warnings:
        print(f"Warning: {warning}")


def print_run(run: "Run", report: Path) -> None:
    from ..study.results.headlines import headlines

    print_headlines(headlines(run))
    print_remarks(run.summary["notes"], run.summary["warnings"])
    print(f"Report: {report}")


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, float], None]]:
    """Yield a call's `progress`. The bar shows only on a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    hidden = not sys.stderr.isatty()
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, disable=hidden) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def counting(label: str) -> Iterator[Callable[[float, float], None]]:
    """Progress as a bar on a terminal, and as a line now and then in a batch job's log."""
    logged_s = time.monotonic()
    with progress_bar(label) as show:

        def progress(done: float, total: float) -> None:
            nonlocal logged_s
            show(done, total)
            if not sys.stderr.isatty() and (done == total or time.monotonic() - logged_s > _LOG_EVERY_S):
                logged_s = time.monotonic()
                log.info("%s: %d of %d done", label, done, total)

        yield progress


def print_table(table: "pd.DataFrame") -> None:
    if len(table):
        print(table.to_string(index=False))
