"""The pages in a real browser, which opens only the files that the tests write."""

import re
import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

from tagloom.study.compare import compare
from tagloom.study.report import Figure, Page, Part, Series


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        flags = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def opened(browser, tmp_path):
    """Open a result's report. The test fails if the page has an error, or asks for anything else."""
    faults, tab = [], browser.new_page()
    tab.set_default_timeout(120_000)
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("request", lambda request: request.url.endswith("/report.html") or faults.append(request.url))

    def opened(result, width=1200):
        result.page().write(tmp_path / "report.html")
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto((tmp_path / "report.html").as_uri())
        tab.wait_for_selector(".main-svg[viewBox]")
        return tab

    yield opened
    tab.close()
    assert faults == []


def find(tab, text):
    tab.get_by_label("Find a tag or node").fill(text)
    return facts(tab)


def facts(tab):
    return dict(zip(*(tab.locator(f".found {tag}").all_text_contents() for tag in ("dt", "dd")), strict=True))


def rings(tab, figure):
    shapes = tab.evaluate("name => plots.get(name).layout.shapes", figure)
    return [(shape["xanchor"], shape["yanchor"]) for shape in shapes if shape["type"] == "circle"]


def test_the_report_draws_offline_with_names_as_text(opened, finished, names):
    tab = opened(finished)
    assert (
        tab.locator(".cartesianlayer").count()
        == sum(bool(part.figure) for part in finished.page().parts)
        == 12
    )
    assert set(names) <= set(tab.locator("svg text").all_text_contents())
    assert tab.locator("#escaped").count() == 0
    assert tab.locator("tr", has_text="<i>c</i>").inner_text().split("\t")[:3] == ["<i>c</i>", "far", "0%"]
    for label in "Energy per reading", "First battery lasts":
        assert tab.locator(".headlines div", has_text=label).first.bounding_box()["y"] < 500
    tab.get_by_label("Slot").fill("1")
    (carrier,) = finished.schedule.slots[1].carriers
    assert tab.evaluate("plots.get('map').data.at(-1).x") == [30 * names.index(carrier) + 5]
    assert tab.locator(".slots output").inner_text() == "Slot 1: 1 emit, 1 read"


def test_a_healthy_tag_is_found_and_marked(opened, finished, names):
    tab, slot = opened(finished), finished.tags.set_index("tag").loc["alpha", "slot"]
    found = find(tab, " ALPH")
    assert (found["Host"], found["Carrier"], found["Slot"]) == (names[0], names[1], str(slot))
    assert found["Route"] == f"{names[0]} → {names[1]} (1 hop)"
    assert found["Readings"] == "3 of 3 delivered; lost: none"
    assert rings(tab, "map") == [(5, 0), (35, 0)]
    rows = {name: row for row, name in enumerate(finished.nodes["node"], 1)}
    assert rings(tab, "schedule") == [(slot, rows[names[0]]), (slot, rows[names[1]])]
    tab.locator(".found button", has_text=names[1]).first.click()
    assert (facts(tab)["Node"], facts(tab)["Tags"]) == (f"{names[1]} (root, joined)", "beta")
    assert facts(tab)["Draw"].endswith("on mains")
    assert "no route to a root" in find(tab, "<i>")["Not scheduled"]
    assert (find(tab, "nobody"), rings(tab, "map")) == ({}, [])
    assert tab.locator("#escaped").count() == 0


def test_the_page_tells_of_a_death_and_replays_it(opened, failure):
    tab = opened(failure)
    assert tab.locator("section li").first.inner_text() == "At 700 s, node <b>c</b> died."

    def at(time_s):
        tab.get_by_label("Time").fill(str(time_s))
        shown = tab.evaluate("Object.fromEntries(plots.get('map').data.map((t) => [t.name, t.x]))")
        return (
            shown,
            tab.locator(".replay output").inner_text(),
            tab.locator(".annotation").all_text_contents(),
        )

    shown, said, labels = at(0)
    assert (shown["out of sync"], shown["routing tree"], said) == ([30, 60], [], "At 0 s: 2 out of sync")
    shown, said, labels = at(696)
    assert (shown["routing tree"], shown["dead"], labels) == ([30, 0, None, 60, 30, None], [], [])
    shown, said, labels = at(702)
    assert (shown["routing tree"], shown["dead"]) == ([30, 0, None], [60])
    assert (said, labels) == ("At 702 s: 1 dead", ["700 s: node <b>c</b> died"])
    assert at(1500)[1] == "At 1,500 s: all joined"
    assert find(tab, "far")["Gaps"].startswith("from 700 s to ")
    assert "s under b; by 702 s dead; by 822 s " in find(tab, "<b>c</b>")["History"]


def test_the_search_reaches_any_tag_of_a_large_building(opened, invented):
    large = invented(25, 20, floors=2)
    tab, tag = opened(large), large.tags.iloc[-1]
    host = large.nodes.set_index("node").loc[tag["host"]]
    assert find(tab, tag["tag"])["Readings"] == "28 of 30 delivered; lost: 2 late"
    assert rings(tab, f"map-floor-{2 if host['z_m'] else 1}")[0] == (host["x_m"], host["y_m"])
    find(tab, "m3-")
    assert tab.locator(".matches").inner_text().endswith("and 988 more")


def test_a_narrow_window_does_not_scroll_sideways(opened, invented):
    for result in invented(3, 1), compare("office", ["greedy"], draws=2):
        tab = opened(result, width=340)
        if tab.locator(".search").count():
            assert find(tab, "m3-2.")
        assert tab.evaluate("document.documentElement.scrollWidth") <= 340


def test_printing_keeps_every_row_and_whole_charts(opened, invented):
    tab = opened(invented(8, 3), width=1400)
    tab.emulate_media(media="print")
    # The paper is narrower than the window, and the page is printed before any chart can be drawn again.
    cut = tab.evaluate("""() => {
      document.body.style.width = "700px";
      const edge = document.body.getBoundingClientRect().right + 1;
      const wide = [...document.querySelectorAll("table, .main-svg, .figure text")].filter(
        (element) => element.getBoundingClientRect().right > edge);
      const clipped = [...document.querySelectorAll(".scroll, .figure")].filter(
        (element) => element.scrollHeight > element.clientHeight + 1 || element.clientHeight < 50);
      return [...wide, ...clipped].map((element) => element.outerHTML.slice(0, 80));
    }""")
    assert cut == []
    rows = tab.locator("tr").count()
    assert rows > 150
    assert len(re.findall(rb"/Type /Page\b", tab.pdf())) > rows / 50


@pytest.mark.parametrize("width", [380, 1200])
def test_no_number_on_an_axis_touches_another(opened, width):
    spans = (2.2, 2.9), (0.007, 1), (2e-6, 1), (3, 2000)
    figures = [
        *(
            Figure(f"{n}", "x", "y", [Series("curve", "", s, s)], log_x=True, log_y=True)
            for n, s in enumerate(spans)
        ),
        Figure("corner", "x", "y", [Series("line", "", [0, 9], [0, 9])], x_range=(0, 9), y_range=(0, 9)),
        Figure("bars", "x", "y", [Series("bars", "", [f"n{n:02}" for n in range(20)], range(20))]),
    ]
    page = Page("Axes", parts=[Part("", figure=figure) for figure in figures])
    tab = opened(SimpleNamespace(page=lambda: page), width)
    touching = tab.evaluate("""() => [...plots.values()].flatMap((plot) => {
      const labels = [...plot.querySelectorAll(".xtick text, .ytick text")];
      const boxes = labels.map((label) => label.getBoundingClientRect());
      const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
      return labels.filter((_, i) => boxes.some((box, j) => i !== j && meet(box, boxes[i])))
        .map((label) => label.textContent);
    })""")
    assert touching == []
    assert tab.locator("[data-name=bars] .xtick text").count() == 20
