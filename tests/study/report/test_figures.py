from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.text import Text

from tagloom.study.place import place
from tagloom.study.report import Figure, Series
from tagloom.study.report.canvas import draw
from tagloom.study.report.export import STYLE
from tagloom.study.report.figure import WIDTHS_IN, box_statistics
from tagloom.study.report.labels import key_label
from tagloom.study.report.latex import tabular
from tagloom.study.report.tables import interval_text
from tagloom.study.report.wording import share
from tagloom.study.results import open_run
from tagloom.study.results.network_map import NetworkMap
from tagloom.study.run import run
from tagloom.study.scenario import load_scenario

NINE = [f"_my_schedulers/variant_{n}.py:best_of_three[polish=false,effort={n}]" for n in range(9)]
LABEL = "Radio energy for tags, for each reading that was delivered in time, over the whole run (µJ)"


def assert_legible(figure):
    """In both widths, no text touches other text or leaves the canvas, and axes have numbers."""
    for width_in in WIDTHS_IN.values():
        drawn, paint = {}, Text.draw
        with matplotlib.rc_context(STYLE), pytest.MonkeyPatch.context() as patch:
            canvas = draw(figure, width_in)
            patch.setattr(
                Text, "draw", lambda text, renderer, d=drawn, p=paint: d.setdefault(text, p(text, renderer))
            )
            canvas.draw_without_rendering()
            boxes = [(t.get_text(), t.get_window_extent()) for t in drawn if t.get_text() and t.get_visible()]
        where = f"{figure.name} at {width_in} in"
        assert canvas.get_figwidth() == width_in
        assert canvas.get_figheight() < 9, where
        assert [
            text for text, box in boxes if not all(canvas.bbox.contains(*p) for p in box.corners())
        ] == [], where
        assert [(a, b) for (a, one), (b, two) in combinations(boxes, 2) if one.overlaps(two)] == [], where
        axes = canvas.axes[0]
        for axis in axes.xaxis, axes.yaxis:
            labels = [text.get_text() for text in axis.get_ticklabels() if text in drawn]
            assert len(set(labels)) == len(labels) >= min(2, len(figure.categories) or 2), where
        named = sum(bool(series.name and len(series.x)) for series in figure.series)
        assert sum(len(legend.texts) for legend in canvas.legends) == named, where


@pytest.mark.parametrize("shape", [(3, 1), (23, 1), (25, 20, 2)], ids=["3", "23", "1000"])
def test_a_runs_figures_are_legible(invented, shape):
    figures = [part.figure for part in invented(*shape).page().parts if part.figure]
    assert len(figures) >= 7
    for figure in figures:
        assert_legible(figure)


def test_the_figures_of_the_long_tables_are_legible(failure):
    figures = {part.figure.name: part.figure for part in failure.page().parts if part.figure}
    for name in ("losses", "packet-losses", "latency", "delivery-nodes", "radio-period"):
        assert_legible(figures[name])


@pytest.mark.parametrize("categories", [["2", "5"], NINE[:4], [f"{n:,}" for n in range(1000, 1012)]])
def test_nine_series_of_boxes_are_legible(categories):
    rng = np.random.default_rng(0)
    series = [
        Series("boxes", name, categories * 5, rng.normal(1e7, 10, 5 * len(categories))) for name in NINE
    ]
    assert_legible(Figure("boxes", LABEL, LABEL, series))
    assert len({color for _, color in Figure("", "", "", series).colored()}) == 9


@pytest.mark.parametrize("ends", [(2.2, 2.9), (0.003, 0.04), (1e-5, 1e6), (120_000, 900_000)])
def test_a_log_axis_has_numbers_whatever_it_spans(ends):
    series = [Series("curve", name, ends, ends) for name in NINE]
    assert_legible(Figure("curves", LABEL, LABEL, series, log_x=True, log_y=True))


def test_figures_and_tables_export_with_names_as_text(finished, names, tmp_path):
    page = finished.page()
    parts = [part for part in page.parts if part.title in ("All radio energy", "Failing tags")]
    assert {path.name for path in replace(page, parts=parts).export_figures(tmp_path)} == {
        *("energy.svg", "energy.pdf", "energy-one-column.svg", "energy-one-column.pdf"),
        *("all-radio-energy.tex", "failing-tags.tex", "headlines.tex"),
    }
    text = "".join("".join(ElementTree.parse(tmp_path / "energy.svg").getroot().itertext()).split())
    assert all(name.replace(" ", "") in text for name in names[::2])  # the root is left out
    assert (tmp_path / "energy.pdf").read_bytes().startswith(b"%PDF")
    assert (
        r"\textless{}i\textgreater{}c\textless{}/i\textgreater{} & far & 0\%"
        in (tmp_path / "failing-tags.tex").read_text()
    )


def test_a_latex_table_by_hand():
    assert tabular(["a_b", "µJ"], [[r"[\input{x}] #1", "2 ± 1"]]).splitlines()[1:] == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"a\_b & $\mu$J \\",
        r"\midrule",
        r"{[}\textbackslash{}input\{x\}] \#1 & 2 $\pm$ 1 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_axes_are_named_in_words_with_units():
    keys = ["tsch.beacon_period_s", "tags.per_node", "battery.capacity_mah"]
    assert list(map(key_label, keys)) == ["TSCH beacon period (s)", "Tags per node", "Battery capacity (mAh)"]


def test_each_floor_has_its_own_map_at_true_coordinates(invented):
    building = invented(3, 2, floors=3)
    maps = [part.figure for part in NetworkMap(building).parts() if part.figure]
    assert [figure.name for figure in maps] == ["map-floor-1", "map-floor-2", "map-floor-3"]
    for figure, (_, floor) in zip(maps, building.nodes.groupby("z_m"), strict=True):
        (nodes,) = (series for series in figure.series if series.name == "node")
        assert (nodes.x, nodes.y) == (list(floor["x_m"]), list(floor["y_m"]))


def test_a_network_without_positions_is_laid_out_by_its_links(finished):
    places = NetworkMap(replace(finished, nodes=finished.nodes.assign(x_m=float("nan")))).places
    end, middle, _, far = (complex(*place) for place in places)
    assert abs(end - middle) < abs(end - far)


def test_a_node_without_a_position_is_drawn_amid_its_neighbours(finished):
    nodes = finished.nodes.assign(x_m=[10, float("nan"), 50, 900])
    assert NetworkMap(replace(finished, nodes=nodes)).places[1, 0] == pytest.approx(30, abs=10)


def test_box_statistics_by_hand():
    boxes = box_statistics(Series("boxes", "", ["a"] * 102, [*range(101), None]))
    assert boxes == {"a": {"whislo": 1, "q1": 25, "med": 50, "q3": 75, "whishi": 99, "mean": 50}}


def test_a_share_never_rounds_up_to_all():
    assert (share(99_999, 100_000), share(5, 5), share(0, 0)) == ("99.99%", "100%", "none")


def test_an_interval_shows_whether_it_excludes_zero():
    assert [interval_text(-4.2, -0.4), interval_text(-0.25, 3.8)] == ["-4.2 ± 3.8", "0 ± 4"]


def test_the_map_has_walls_emitters_and_tags_where_they_are(tmp_path):
    (tmp_path / "nodes.csv").write_text("id,x,y,role\na,1,1,root\nb,2,1,emitter\n")
    (tmp_path / "tags.csv").write_text("tag,x,y\ndoor,1.2,1.3\n")
    scenario = {
        "duration_s": 300,
        "network": {"positions": tmp_path / "nodes.csv"},
        "floor": {"walls": [{"from_m": [3, 0], "to_m": [3, 2], "loss_db": 3}]},
        "tags": {"file": tmp_path / "tags.csv"},
        "scheduler": "greedy",
        "control": {"mode": "oracle"},
    }
    (part,) = NetworkMap(open_run(run(scenario).save(tmp_path / "out").parent)).parts()
    drawn = {series.name: (series.x, series.y) for series in part.figure.series}
    assert [drawn[name] for name in ("wall", "emitter", "tag")] == [
        ([3, 3, None], [0, 2, None]),
        ([2], [1]),
        ([1.2], [1.3]),
    ]


def test_the_figures_of_a_layout_are_legible():
    plan = place(load_scenario("stockroom", ["network=null"]), simulate=False)
    figures = [part.figure for part in plan.page().parts if part.figure]
    assert [figure.name for figure in figures] == ["floor", "coverage", "margins"]
    for figure in figures:
        assert_legible(figure)
