"""The report of a stored study, drawn again from its folder alone."""

from pathlib import Path

from ..common.errors import InputError
from .report import Page, Part
from .report.tables import as_table
from .results import StoredStudy, open_study


def study_page(folder: Path | str) -> Page:
    """The report of the comparison, sweep, advice, layout or sparsification study in `folder`.

    Raises `InputError` if the folder holds no finished study, or is damaged.
    """
    stored = open_study(folder)
    name = stored.description.get("name", Path(folder).resolve().name)
    try:
        return _PAGES[stored.kind](name, stored)
    except KeyError as error:
        raise InputError(f"{folder} is damaged (it lacks {error}); run it again") from None


def _comparison(name: str, stored: StoredStudy) -> Page:
    from .compare import Comparison

    runs, description = stored.tables["runs"], stored.description
    by = tuple(runs.columns[: list(runs.columns).index("instance")])
    return Comparison(name, by, runs, description["margin_db"], tuple(description["notes"])).page()


def _sweep(name: str, stored: StoredStudy) -> Page:
    from .sweep.results import Sweep

    tables, description = stored.tables, stored.description
    first_release = (
        "This sweep is from a release that counted what was still in flight as lost, and only part of what a "
        "battery pays. Run it again before you rank settings by those figures."
    )
    warnings = tuple(description.get("warnings", [first_release]))
    by, notes = tuple(description["vary"]), tuple(description.get("notes", ()))
    return Sweep(name, by, tables["summary"], tables["runs"], 0, description, warnings, notes).page()


def _advice(name: str, stored: StoredStudy) -> Page:
    from .advise.results import Advice

    ranking, runs, description = stored.tables["summary"], stored.tables["runs"], stored.description
    found = (
        description.get("weakest", ""),
        description.get("weakest_mw", {}),
        description.get("collapsed", 0),
    )
    advice = Advice(
        name, ranking, runs, *found, description, description.get("refusal"), description.get("caveat")
    )
    if advice.weakest:
        return advice.page()
    # The first release stored the ranking, but not what the weakest node spends.
    return Page(f"Advice for {name}", "Simulation.", parts=[Part("Ranking", table=as_table(advice.table()))])


def _sparsification(name: str, stored: StoredStudy) -> Page:
    from ..sparsify.settings import SparsifySettings
    from .sparsify.page import comparison_page

    description = stored.description
    tables = stored.tables["states"], stored.tables["graphs"], stored.tables["queues"]
    # Only the settings that the page describes are read: the others may name files that have since moved.
    shown = {
        key: description["scenario"]["sparsify"][key] for key in ("graphs", "contention", "overhead", "slots")
    }
    return comparison_page(
        name, SparsifySettings(**shown), description["seed"], *tables, description["notes"]
    )


def _layout(name: str, stored: StoredStudy) -> Page:
    from .place.page import layout_page

    return layout_page(stored.description, *(stored.tables[table] for table in ("nodes", "tags", "coverage")))


_PAGES = {
    "place": _layout,
    "compare": _comparison,
    "sweep": _sweep,
    "advise": _advice,
    "sparsify": _sparsification,
}
