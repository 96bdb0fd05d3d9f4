"""The manual's examples, run page by page in an empty folder.

A `python` block is executed, and so is each `$ tagloom` line of a `console` block. A block with a
`title="name"` is written to that file.

To have an example's output compared, show it: under its `$` line, or in an `output` block after a `python`
block. `...` stands for any text, such as a figure that moves with the model, and the amount of white space
does not matter. Only stdout is compared.
"""

import doctest
import io
import re
import runpy
import shlex
from contextlib import redirect_stdout
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tagloom.cli.main import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def name(page):
    return str(page.relative_to(ROOT))


def command(line):
    words = shlex.split(line, comments=True)
    target = words[words.index(">") + 1] if ">" in words else None
    assert words[0] == "tagloom", line
    result = CliRunner().invoke(app, words[1 : -2 if target else None], catch_exceptions=False)
    assert result.exit_code == 0, f"{line}\n{result.output}"
    if target:
        Path(target).write_text(result.stdout)
    return result.stdout


def compare(shown, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(shown, printed, flags), f"shown:\n{shown}printed:\n{printed}"


def runnable(page):
    return any(kind in ("python", "console") for kind, _, _ in BLOCK.findall(page.read_text()))


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)], ids=name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page.read_text(), name(page))


def run_page(markdown, source):
    names, printed = {"__name__": "example"}, io.StringIO()
    for kind, title, text in BLOCK.findall(markdown):
        if title:
            Path(title).write_text(text)
        elif kind == "python":
            with redirect_stdout(io.StringIO()) as printed:
                exec(compile(text, source, "exec"), names)
        elif kind == "output":
            compare(text, printed.getvalue())
        elif kind == "console":
            for example in re.split(r"^\$ ", text.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
                line, _, shown = example.partition("\n")
                stdout = command(line)
                if shown.strip():
                    compare(shown, stdout)


@pytest.mark.parametrize(
    "markdown",
    [
        "```python\nprint(1, 2)\n```\n```output\n2 ...\n```",
        "```console\n$ tagloom init a.yaml\nWrote b...\n```",
    ],
)
def test_a_wrong_output_is_noticed(markdown, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AssertionError, match="shown"):
        run_page(markdown, "example")


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_table_of_keys_is_up_to_date():
    generated = runpy.run_path(str(ROOT / "docs/keys.py"))["page"]()
    assert (ROOT / "docs/keys.md").read_text() == generated, "run `python docs/keys.py`"


def test_the_readme_leads_to_every_page():
    linked = {ROOT / target for target in re.findall(r"\]\(([^)#]+)", PAGES[0].read_text())}
    assert [name(page) for page in PAGES[1:] if page not in linked and page.parent.name != "benchmarks"] == []
