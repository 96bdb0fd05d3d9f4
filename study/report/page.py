"""One HTML file that opens offline: headline figures, then parts with text, a figure or a table."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from ...common.files import replacing
from .figure import WIDTHS_IN, Figure
from .interactive import plotly_json
from .latex import tabular

FORMATS = ("svg", "pdf")
HEADLINES_FILE = "headlines.tex"


@dataclass(frozen=True)
class Headline:
    label: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class PageTable:
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Part:
    title: str
    text: str = ""
    figure: Figure | None = None
    table: PageTable | None = None
    points: Sequence[str] = ()
    """Findings, as a list below the text."""
    controls: Sequence[Literal["search", "slots", "time"]] = ()
    """Inputs above the figure, which the page's `scripts` bring to life."""


@dataclass(frozen=True)
class Page:
    """A report. All its text is plain, and is escaped when it is written."""

    title: str
    subtitle: str = ""
    headlines: Sequence[Headline] = ()
    parts: Sequence[Part] = ()
    warnings: Sequence[str] = field(default_factory=tuple)
    scripts: Sequence[str] = ()
    """Files of this folder, which run once the figures are drawn."""
    data: dict[str, Any] | None = None
    """For those scripts, as JSON in the element `#data`."""
    notes: Sequence[str] = ()
    """What the figures rest on, where nothing went wrong. They stand below the headlines."""

    def write(self, path: Path | str) -> None:
        """Write the page as one HTML file, whole or not at all."""
        import jinja2

        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__ or "", "."), autoescape=True, trim_blocks=True
        )
        environment.filters["plotly"] = plotly_json
        library = (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")
        with replacing(Path(path)) as partial:
            partial.write_text(
                environment.get_template("page.j2").render(page=self, library=library), "utf-8"
            )

    def export_figures(self, folder: Path | str, formats: Sequence[str] = FORMATS) -> list[Path]:
        """Write each figure into `folder` in both widths and each of `formats`, and each table as LaTeX.

        Returns the files.
        """
        from .export import export

        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        written = [
            path for part in self.parts if part.figure for path in export(part.figure, folder, formats)
        ]
        tables = {_table_file(part.title): part.table for part in self.parts if part.table}
        if self.headlines:
            tables[HEADLINES_FILE] = PageTable(
                ["Figure", "Value"], [(h.label, h.value) for h in self.headlines]
            )
        for name, table in tables.items():
            written.append(folder / name)
            with replacing(written[-1]) as partial:
                partial.write_text(tabular(table.columns, table.rows), "utf-8")
        return written


def exported_files(figures: Iterable[str], tables: Iterable[str] = ()) -> list[str]:
    """What `export_figures` writes for figures of these names, and for tables under these titles."""
    drawn = [f"{name}{ending}.{suffix}" for name in figures for ending in WIDTHS_IN for suffix in FORMATS]
    return [*drawn, *map(_table_file, tables)]


def _table_file(title: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", title.lower())) + ".tex"
