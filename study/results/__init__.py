"""A finished run, and the folder that stores it."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from ...bridge import JOURNAL_NAME
from ...common.errors import InputError
from ...common.spreadsheet import write_csv
from ...common.transaction import committed
from ...scheduler import read_schedule
from ..report import Page
from .contents import RunContents
from .figure_files import Figures, exported_paths, has_figures, stage_figures
from .folder import REPORT, ResultFolder, check_format, fresh_folder, read_stored_table
from .long_table import LongTable
from .run_page import FIGURES, TABLE_TITLES, run_page
from .studies import StoredStudy, open_study

__all__ = ["Run", "StoredStudy", "check_destination", "fresh_folder", "open_run", "open_study"]

SUMMARY = "summary.json"
TABLES = ("nodes", "tags", "neighbours", "timeline")
LONG_TABLES = ("packets", "readings", "events", "radio-period")
"""Folders of release 0.1.0 lack them, but for a live run's readings."""
FILES = (
    *(f"{name}.csv" for name in (*TABLES, *LONG_TABLES)),
    "schedule.json",
    "scenario.yaml",
    "timing.json",
    REPORT,
    SUMMARY,
)
SERIAL = "serial.csv"
"""Only a run of real images has it."""
WALLS = "map-walls.csv"
"""Only a run on a floor with walls has it."""
RUN_FOLDER = ResultFolder(
    "a finished run", SUMMARY, (*FILES[:-1], SERIAL, WALLS), lambda summary: "basis" in summary
)
TWIN_NAME, TWIN_FILES = "twin", ("comparison.csv", "comparison.html")
"""The folder of a live run's twin, and what it holds beside a run's files."""
_TEXT_COLUMNS = ("node", "parent", "neighbour", "tag", "host", "carrier", "reason", "state")


class Run(RunContents):
    """A finished run: `summary`, `schedule`, and its tables as DataFrames.

    `nodes`, `tags`, `neighbours` and `timeline` are small. `packets`, `readings` and `events` grow with the
    run, and are read on first use.
    """

    def page(self) -> Page:
        """The report, with `write` and `export_figures`."""
        return run_page(self)

    def save(self, folder: Path | str, figures: Figures = False) -> Path:
        """Write the result folder and return its report. A kill leaves the earlier result or this one.

        `figures` also exports the figures and tables: into `figures/` if True, or else into that folder.
        Raises `InputError` if that would overwrite anything but an earlier run that can be made again.
        """
        with self.saving(Path(folder), figures):
            return Path(folder, REPORT)

    @contextmanager
    def saving(self, folder: Path, figures: Figures = False) -> Iterator[Path]:
        """As `save`, but yields a folder for further files, which then arrive in the same step."""
        check_destination(folder, self.summary["basis"])
        was_twin = folder.resolve().name == TWIN_NAME and RUN_FOLDER.read_marker(folder) is not None
        earlier = exported_paths(FIGURES, TABLE_TITLES) if has_figures(folder) else []
        with RUN_FOLDER.saving(folder, [*earlier, *(TWIN_FILES if was_twin else ())]) as staging:
            for name in TABLES:
                write_csv(getattr(self, name), staging / f"{name}.csv")
            for name, table in self.long_tables.items():
                table.save(staging / f"{name}.csv")
            for name, optional in (SERIAL, self.serial), (WALLS, self.walls):
                if optional is not None:
                    write_csv(optional, staging / name)
            (staging / "schedule.json").write_text(json.dumps(self.schedule.to_dict()) + "\n")
            for name, content in (SUMMARY, self.summary), ("timing.json", self.timing):
                (staging / name).write_text(json.dumps(content, indent=2, allow_nan=False) + "\n")
            YAML().dump(self.scenario, staging / "scenario.yaml")
            page = self.page()
            page.write(staging / REPORT)
            stage_figures(page, folder, staging, figures, bool(earlier))
            yield staging


def open_run(folder: Path | str) -> Run:
    """Read a run's result folder back.

    Args:
        folder: What `run` or `live` wrote, in this release or an earlier one.

    Returns:
        The run, as it was saved.

    Raises:
        InputError: The folder holds no finished run, is damaged, or has a later format.

    Example:
        >>> from tagloom.study.run import run
        >>> small = {"network": {"grid": {"columns": 2, "rows": 2}}, "tags": {"per_node": 1}}
        >>> _ = run(small).save("small")
        >>> len(open_run("small").nodes)
        4
    """
    folder = Path(folder)
    summary = RUN_FOLDER.read_marker(folder)
    if summary is None:
        raise InputError(f"{folder} holds no finished run: it has no {SUMMARY} of tagloom's; run it again")
    check_format(folder, summary)
    try:
        scenario = YAML(typ="safe").load(committed(folder, "scenario.yaml"))
        timing = json.loads(committed(folder, "timing.json").read_bytes())
        nodes, tags, pairs, timeline = (read_stored_table(folder, name, _TEXT_COLUMNS) for name in TABLES)
        serial, walls = (
            read_stored_table(folder, Path(name).stem, ("node", "line"))
            if committed(folder, name).exists()
            else None
            for name in (SERIAL, WALLS)
        )
        paths = {name: committed(folder, f"{name}.csv") for name in _own_long_tables(summary)}
        long_tables = {name: LongTable.copy_of(path) for name, path in paths.items()}
    except (FileNotFoundError, ValueError, YAMLError) as error:
        raise InputError(f"{folder} is damaged ({error}); run it again") from None
    schedule = read_schedule(committed(folder, "schedule.json"))
    tables = nodes, tags, pairs, timeline, serial, long_tables, walls
    return Run(folder.resolve().name, scenario, summary, timing, schedule, *tables)


def _own_long_tables(summary: dict[str, Any]) -> tuple[str, ...]:
    """Those that were written with `summary`. In an older folder, a file of such a name is the user's."""
    return LONG_TABLES if "events" in summary else ("readings",) if "live" in summary else ()


def check_destination(folder: Path, basis: str, inputs: Iterable[Path] = ()) -> None:
    """Refuse a folder in which saving would destroy anything but an earlier result that can be made again."""
    summary = RUN_FOLDER.read_marker(folder)
    RUN_FOLDER.check(folder, inputs)
    for name in LONG_TABLES if summary else ():
        if name not in _own_long_tables(summary or {}) and (path := folder / f"{name}.csv").exists():
            raise InputError(f"{path} is not from a run, and would be overwritten; choose another folder")
    if basis == "simulation" and (folder / JOURNAL_NAME).exists():
        raise InputError(f"{folder} holds a live run, which would be overwritten; choose another folder")
    if summary and summary["basis"] == "hardware" != basis:
        raise InputError(
            f"{folder} holds results from hardware, which would be overwritten; choose another folder"
        )
