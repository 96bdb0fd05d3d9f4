"""`tagloom report` on every kind of folder, and `--figures` in every command."""

import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tagloom.cli.main import app
from tagloom.study.report import export

RELEASED = Path(__file__).parent.parent / "released/format-1"
SCENARIO = """
duration_s: 400
network: {grid: {columns: 3, rows: 1}}
tags: {per_node: 1, start_s: 200}
scheduler: greedy
control: {mode: oracle}
sparsify: {policies: [threshold], states: 10}
"""
OPTIONS = {
    "run": "",
    "compare": "--draws 2 --workers 1",
    "sweep": "--vary scheduler=greedy,tagalong --seeds 2 --workers 1",
    "advise": "--top 1 --seeds 2 --workers 1",
    "sparsify": "",
}


@pytest.fixture(autouse=True)
def _in_a_folder_without_drawing(tmp_path, monkeypatch):
    def touch(figure, folder, formats):
        (folder / f"{figure.name}.svg").touch()
        return [folder / f"{figure.name}.svg"]

    monkeypatch.setattr(export, "export", touch)
    monkeypatch.chdir(tmp_path)
    Path("lab.yaml").write_text(SCENARIO)


def tagloom(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("command", OPTIONS)
def test_report_draws_what_the_command_drew(command):
    tagloom(f"{command} --figures lab.yaml --out lab {OPTIONS[command]}")
    Path("lab/report.html").unlink()
    tagloom("report lab --figures again")
    assert Path("lab/report.html").exists()
    assert files("again") == files("lab/figures")
    assert {Path(name).suffix for name in files("again")} == {".svg", ".tex"}


def test_report_draws_a_layout_from_its_folder_alone():
    Path("spots.csv").write_text("tag,x,y,z\n007,1,1,0\n=upstairs,4,2,3.5\nNA,900,900,0\n")
    Path("walls.csv").write_text("x1,y1,x2,y2,loss_db\n3,0,3,4,6\n")
    Path("floor.yaml").write_text("floor: {size_m: [6, 4], walls_file: walls.csv}\ntags: {file: spots.csv}")
    tagloom("place floor.yaml --out layout --figures")
    drawn = Path("layout/report.html").read_bytes()
    for name in "spots.csv", "walls.csv", "floor.yaml", "layout/report.html":
        Path(name).unlink()
    assert "Tag NA cannot be served" in tagloom("report layout --figures again")
    assert Path("layout/report.html").read_bytes() == drawn
    assert files("again") == files("layout/figures")
    assert {"floor-1.svg", "floor-2.svg", "coverage-2.svg", "the-nodes.tex"} <= set(files("again"))


@pytest.mark.parametrize(
    ("words", "folder"),
    [
        ("lab.yaml --figures", "out/figures"),
        ("lab.yaml --figures paper", "paper"),
        ("--figures paper lab.yaml", "paper"),
    ],
)
def test_figures_may_name_a_folder(words, folder):
    assert f"Figures: {folder}\n" in tagloom(f"compare --draws 1 --workers 1 --out out {words}")
    assert [str(path.parent) for path in Path().rglob("extra_slots.svg")] == [folder]


def test_a_later_run_leaves_no_figure_of_the_earlier_one():
    tagloom("run lab.yaml --out out --figures")
    Path("out/figures/mine.svg").touch()
    tagloom("run lab.yaml --out out --set network.grid.floors=2")
    assert {name for name in files("out/figures") if name.startswith("m")} == {
        "map-floor-1.svg",
        "map-floor-2.svg",
        "mine.svg",
    }


@pytest.mark.parametrize("kind", ["run", "compare", "sweep", "advise"])
def test_the_first_releases_folders_draw_their_reports(kind):
    shutil.copytree(RELEASED / kind, "stored")
    printed = tagloom("report stored --figures")
    assert Path("stored/report.html").exists()
    assert files("stored/figures")
    assert ("from a release that counted" in " ".join(printed.split())) == (kind in ("run", "sweep"))
