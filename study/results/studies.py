"""The result folders of `compare`, `sweep`, `advise`, `sparsify` and `place`: saving and opening them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from ...common.errors import InputError
from ...common.spreadsheet import write_csv
from ...common.transaction import committed
from ..report import Page
from .figure_files import FIGURES_FOLDER, Figures, exported_paths, stage_figures
from .folder import FORMAT, REPORT, ResultFolder, check_format, read_stored_table

MARKER = "study.json"
_TEXT_COLUMNS = (
    *("scheduler", "metric", "error", "change", "node", "verdict", "settings", "policy"),
    *("key", "where", "best", "other"),
    *("id", "role", "tag", "best_host", "best_carrier", "unserved"),
)
_DIFFERENCES = "differences.csv"
_OPTIONAL = (_DIFFERENCES, "walls.csv")
"""Only `compare` and `sweep` write the first, and the first release did not. A layout may have the second."""


def _study_folder(kind: str) -> ResultFolder:
    files = ("summary.csv", "runs.csv", _DIFFERENCES, REPORT)
    return ResultFolder(
        f"tagloom {kind}", MARKER, files, lambda marker: marker.get("kind") == kind, ("runs", FIGURES_FOLDER)
    )


STUDY_FOLDERS = {kind: _study_folder(kind) for kind in ("compare", "sweep", "advise")} | {
    "sparsify": ResultFolder(
        "tagloom sparsify",
        "sparsify.json",
        ("states.csv", "graphs.csv", "queues.csv", "scenario.yaml", REPORT),
        lambda marker: {"states", "queues"} <= marker.keys(),
    ),
    "place": ResultFolder(
        "tagloom place",
        "placement.json",
        ("nodes.csv", "tags.csv", "coverage.csv", "walls.csv", "scenario.yaml", REPORT),
        lambda marker: "lower_bound" in marker,
        (FIGURES_FOLDER,),
    ),
}


@dataclass(frozen=True, eq=False)
class StoredStudy:
    """What a study's folder holds, apart from its report and figures."""

    kind: str
    """`compare`, `sweep`, `advise`, `sparsify` or `place`."""
    description: dict[str, Any]
    """The content of `study.json`, or of `sparsify.json` or `placement.json` with the `scenario`."""
    tables: dict[str, pd.DataFrame]
    """Each CSV file by its stem, such as `summary`, `runs` and `differences`."""


def open_study(folder: Path | str) -> StoredStudy:
    """Read back the folder of a comparison, a sweep, a piece of advice, a sparsification study or a layout.

    Args:
        folder: What `--out` or `save` was given, by this release or an earlier one.

    Returns:
        The study's kind, description and tables.

    Raises:
        InputError: The folder holds no finished study, is damaged, or has a later format.

    Example:
        >>> from tagloom.study.compare import compare
        >>> _ = compare("office", ["sequential"], densities=[2], draws=1).save("compared")
        >>> open_study("compared").tables["runs"]["scheduler"].tolist()
        ['tagalong', 'sequential']
    """
    folder = Path(folder)
    markers = ((kind, stored.read_marker(folder)) for kind, stored in STUDY_FOLDERS.items())
    kind, marker = next(((kind, marker) for kind, marker in markers if marker), ("", None))
    if marker is None:
        raise InputError(f"{folder} holds no study of tagloom's; a single run opens with open_run")
    check_format(folder, marker)
    if not marker.get("finished", True):
        raise InputError(f"the study in {folder} was stopped; run the same command again to finish it")
    files = STUDY_FOLDERS[kind].files
    absent = [name for name in _OPTIONAL if not committed(folder, name).exists()]
    names = [Path(name).stem for name in files if name.endswith(".csv") and name not in absent]
    try:
        tables = {name: read_stored_table(folder, name, _TEXT_COLUMNS) for name in names}
        if "scenario.yaml" in files:
            marker["scenario"] = YAML(typ="safe").load(committed(folder, "scenario.yaml"))
    except (FileNotFoundError, ValueError, YAMLError) as error:
        raise InputError(f"{folder} is damaged ({error}); run it again") from None
    return StoredStudy(kind, marker, tables)


def claim(folder: Path, kind: str, description: Mapping[str, Any]) -> None:
    """Mark a folder as that of a study under way. An earlier study in it stays whole."""
    stored = STUDY_FOLDERS[kind]
    stored.check(folder)
    if stored.read_marker(folder) is None:
        with stored.saving(folder) as staging:
            _write_marker(staging, kind, description, finished=False)


def save_study(
    folder: Path,
    kind: str,
    description: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame],
    page: Page,
    figures: Figures,
    optional_figures: Iterable[str] = (),
    optional_tables: Iterable[str] = (),
) -> Path:
    """Write the tables, the report and, if asked, its figures. Return the report's path.

    The optional figures and tables are those that an earlier study of this kind may have and `page` may lack.
    """
    earlier = exported_paths(optional_figures, optional_tables)
    with STUDY_FOLDERS[kind].saving(folder, earlier) as staging:
        for title, table in tables.items():
            write_csv(table, staging / f"{title}.csv")
        page.write(staging / REPORT)
        stage_figures(page, folder, staging, figures, earlier=(folder / FIGURES_FOLDER).is_dir())
        _write_marker(staging, kind, description, finished=True)
    return folder / REPORT


def _write_marker(folder: Path, kind: str, description: Mapping[str, Any], finished: bool) -> None:
    content = {"format": FORMAT, "kind": kind, "finished": finished, **description}
    (folder / MARKER).write_text(json.dumps(content, indent=2) + "\n")
