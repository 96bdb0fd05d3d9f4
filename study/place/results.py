"""A layout as tables, as sentences, and as a folder whose scenario `run` takes."""

import json
from collections import Counter
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from ...common.spreadsheet import write_csv
from ...control.settings import DEFAULT_START_S
from ...radio.settings import DEFAULT_RADIO
from ..report import Page
from ..results.figure_files import FIGURES_FOLDER, Figures, exported_paths, stage_figures
from ..results.folder import FORMAT, REPORT
from ..results.studies import STUDY_FOLDERS
from ..results.summary.network import walls_table
from ..scenario import Scenario
from .brief import Brief
from .coverage import coverage_table
from .layout import Layout
from .page import FIGURES, layout_page
from .trial import ENOUGH, Trial

SCENARIO = "scenario.yaml"
FORMING_S_PER_NODE = 6
"""Chosen: twice what the survey and the first tables take in a dense network of 130 nodes."""
PLACEMENT_FOLDER = STUDY_FOLDERS["place"]


@dataclass(frozen=True, eq=False)
class FloorPlan:
    """What `place` found."""

    scenario: Scenario
    brief: Brief
    layout: Layout
    trial: Trial | None = None

    @property
    def cost(self) -> float:
        """Of the nodes to buy."""
        return self.layout.cost

    @property
    def lower_bound(self) -> float:
        """No layout on the sites that were on offer serves the same tags for less."""
        return self.layout.lower_bound

    @cached_property
    def unserved(self) -> dict[str, str]:
        """Why each tag that cannot be served cannot."""
        return {self.brief.tags[tag]: reason for tag, reason in self.layout.unserved.items()}

    @cached_property
    def nodes(self) -> pd.DataFrame:
        """`id`, `x_m`, `y_m`, `z_m`, `role` and `tx_power_dbm`, with the nodes that were there first."""
        sites, brief = self.layout.sites.take(self.layout.used), self.brief
        power_dbm = np.where(
            sites.routes, sites.frame_dbm, sites.carrier_dbm - brief.carrier.emitter_gain_dbi
        )
        places = dict(zip(("x_m", "y_m", "z_m"), sites.places_m.T, strict=True))
        return pd.DataFrame(
            {
                "id": list(self._names.values()),
                **places,
                "role": sites.role,
                "tx_power_dbm": power_dbm.round(6),
            }
        )

    @cached_property
    def tags(self) -> pd.DataFrame:
        """Each tag's place, the host and carrier that the layout has for it, and their `margin_db`."""
        layout, tags = self.layout, self.brief.tags
        return pd.DataFrame(
            {
                "tag": tags,
                **dict(zip(("x_m", "y_m", "z_m"), self.brief.tags_m.T, strict=True)),
                "best_host": [self._names.get(site, "") for site in layout.host.tolist()],
                "best_carrier": [self._names.get(site, "") for site in layout.carrier.tolist()],
                "margin_db": layout.margin_db.round(2),
                "unserved": [layout.unserved.get(tag, "") for tag in range(len(tags))],
            }
        )

    @cached_property
    def bought(self) -> dict[str, int]:
        """How many nodes of each role are new."""
        return dict(Counter(self.nodes["role"][len(self.brief.present) :]))

    @cached_property
    def _names(self) -> dict[int, str]:
        """By site. A new node is called by its role and a number, such as `host-3`."""
        present, roles = self.brief.present, self.layout.sites.role.tolist()
        names, numbers = dict(enumerate(present.ids)), {role: count(1) for role in roles}
        for site in np.flatnonzero(self.layout.used)[len(present) :].tolist():
            free = (name for n in numbers[roles[site]] if (name := f"{roles[site]}-{n}") not in present.index)
            names[site] = next(free)
        return names

    @cached_property
    def coverage(self) -> pd.DataFrame:
        """The `margin_db` that one more tag would have, at each point of a grid on each storey with tags."""
        return coverage_table(self.brief, self.layout)

    def warnings(self) -> list[str]:
        layout, trial = self.layout, self.trial
        reasons = Counter(self.unserved.values())
        first = {reason: tag for tag, reason in reversed(self.unserved.items())}
        warnings = [
            f"Tag {first[reason]}{f' and {n - 1:,} more' * (n > 1)} cannot be served: {reason}."
            for reason, n in reasons.most_common(5)
        ]
        if alone := [name for site, name in self._names.items() if layout.hops[site] == np.inf]:
            warnings.append(
                f"No relays can join {len(alone):,} of the nodes that are there to a root, such as "
                f"{alone[0]}."
            )
        if trial and trial.worst_share < ENOUGH:
            warnings.append(
                f"The simulation did not confirm the layout: its worst draw reads {trial.worst_share:.1%} "
                "of the served tags. Raise place.fade_margin_db."
            )
        return warnings

    def page(self) -> Page:
        return layout_page(self._summary(), self.nodes, self.tags, self.coverage)

    def save(self, folder: Path | str, figures: Figures = False) -> Path:
        """Write the tables, `scenario.yaml`, `placement.json` and the report. Return the report's path."""
        folder = Path(folder)
        PLACEMENT_FOLDER.check(folder, [*self.scenario.files, self.scenario.source])
        with PLACEMENT_FOLDER.saving(folder, exported_paths(FIGURES)) as staging:
            self.write_inputs(staging)
            write_csv(self.coverage, staging / "coverage.csv")
            summary = json.dumps(self._summary(), indent=2, allow_nan=False)
            (staging / PLACEMENT_FOLDER.marker).write_text(summary + "\n")
            page = self.page()
            page.write(staging / REPORT)
            stage_figures(page, folder, staging, figures, earlier=(folder / FIGURES_FOLDER).is_dir())
        return folder / REPORT

    def write_inputs(self, folder: Path) -> Path:
        """Write what `run` reads, and return the scenario's path."""
        write_csv(self.nodes, folder / "nodes.csv")
        write_csv(self.tags, folder / "tags.csv")
        keys, brief = self.scenario.model_dump(mode="json", exclude_unset=True), self.brief
        drawn = self.scenario.network and self.scenario.network.seed
        keys["network"] = {"positions": "nodes.csv"} | ({} if drawn is None else {"seed": drawn})
        keys["tags"] = keys.get("tags", {}) | {"file": "tags.csv"}
        start_s = FORMING_S_PER_NODE * len(self.nodes)
        if start_s > DEFAULT_START_S and "start_s" not in keys["tags"] and "duration_s" not in keys:
            keys["tags"]["start_s"], keys["duration_s"] = start_s, start_s + self.scenario.duration_s / 2
        radio, usual = brief.radio.model_dump(mode="json"), DEFAULT_RADIO.model_dump(mode="json")
        keys["radio"] = keys.get("radio", {}) | {
            key: value for key, value in radio.items() if value != usual[key]
        }
        if self.scenario.floor.walls_file:
            write_csv(walls_table(brief.present.walls), folder / "walls.csv")
            keys["floor"] |= {"walls": [], "walls_file": "walls.csv"}
        yaml = YAML()
        yaml.default_flow_style = None  # a wall's ends stay on one line
        yaml.dump(keys, folder / SCENARIO)
        return folder / SCENARIO

    def _summary(self) -> dict[str, Any]:
        brief = self.brief
        return {
            "format": FORMAT,
            "name": self.scenario.name,
            "cost": self.cost,
            "lower_bound": self.lower_bound,
            "unserved": [{"tag": tag, "reason": reason} for tag, reason in self.unserved.items()],
            "greedy_cost": self.layout.greedy_cost,
            "bought": self.bought,
            "sites": len(self.layout.sites),
            "fade_margin_db": brief.fade_margin_db,
            "survive_failure": brief.settings.survive_failure,
            "tag_model": "link-budget" if brief.carrier.by_budget(True) else "threshold",
            "trial": self.trial and asdict(self.trial),
            "warnings": self.warnings(),
            "notes": list(brief.notes),
            "floor": {
                "corners_m": brief.corners_m.tolist(),
                "storey_m": brief.radio.floor_height_m,
                "walls": walls_table(brief.present.walls).to_dict("list"),
            },
        }
