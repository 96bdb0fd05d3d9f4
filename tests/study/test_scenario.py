import contextlib
import json
import random

import pytest

from tagloom.common.errors import InputError
from tagloom.sim.run import Setup
from tagloom.study.preflight import check
from tagloom.study.run import prepare
from tagloom.study.scenario import bundled, load_scenario
from tagloom.study.starter import SCHEMA_NAME, init

GRID = "network:\n  grid: {columns: 2, rows: 2}\n"


@pytest.fixture
def written(tmp_path):
    def write(content):
        (tmp_path / "s.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "s.yaml"

    return write


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (GRID + "tags:\n  period: 60\n", 4, "unknown key tags.period; did you mean period_s?"),
        (GRID + "radio: {capture_db: 4000}\n", 3, "radio.capture_db is 4000, but it should be less than"),
        (GRID + "tags: {count: 1, harvest_uw: 1e-320}\n", 3, "tags.harvest_uw is"),
        (GRID + "battery: {capacity_mah: 1e308}\n", 3, "less than or equal to 1e+30"),
        (GRID + "events:\n- {at_s: 1, action: move, node: 2, to_m: [1e308, 0]}\n", 4, "events.0.to_m.0 is"),
        (GRID + "Seed: 2\n", 3, "did you mean seed?"),
        (GRID + "rpl: {zzz: 1}\n", 3, "the keys here are dao_ack, "),
        (GRID + "events:\n- {at_s: 1, action: die, nod: 2}\n", 4, "events.0.nod; did you mean node?"),
        (GRID + "duration_s: 1h\n", 3, "duration_s is '1h', but it should be a valid number"),
        (GRID + "duration_s: .inf\n", 3, "duration_s is '.inf'"),
        (GRID + "duration_s: 1e12\n", 3, "should be less than or equal to"),
        (GRID + "seed: true\n", 3, "should be a valid integer"),
        (GRID + "seed:\n", 3, "seed is empty"),
        (GRID + "tags: 5\n", 3, "should be a section"),
        (GRID + "scheduler: GNN\n", 3, "there is no scheduler 'GNN'; use gnn, "),
        (GRID + "seed: 1\nseed: 2\n", 4, "seed is given twice"),
        (GRID + "format: 2\n", 3, "format is 2, but it should be 1"),
        ("network:\n  grid: {columns: 2}\n", 2, "network.grid.rows is missing"),
        ("seed: 1\nnetwork:\n  links: absent.csv\n", 3, "there is no file"),
        ("network:\n\tgrid: 1\n", 2, "indent with spaces"),
        (GRID + "  roots: [9]\n", 3, "network.roots"),
    ],
)
def test_a_mistake_is_named_with_its_line(written, text, line, message):
    with pytest.raises(InputError) as caught:
        load_scenario(written(text)).build()
    assert f"s.yaml, line {line}: " in str(caught.value)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected sections"),
        ("seed: 1", "network is missing"),
        (b"seed: \xe9\xe9", "not UTF-8"),
        ("a: " + "[" * 5000 + "]" * 5000, "nest deeper"),
        ("a: &a [*a]", "nest deeper"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), "aliases"),
        ("#" * (2**20 + 1), "beyond the limit"),
    ],
    ids=range(7),
)
def test_a_file_that_is_no_scenario_is_refused(written, text, message):
    with pytest.raises(InputError, match=message):
        load_scenario(written(text))


def test_ids_stay_as_written(written):
    scenario = load_scenario(written(GRID + "battery: {mains: [007, 1e3, NA, no, 12, 1.50, 'null', 0x1F]}"))
    assert scenario.battery.mains == ("007", "1e3", "NA", "no", "12", "1.50", "null", "0x1F")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_means_the_same(written, encoding):
    text = GRID + "tags:\n  # per_node: 2\ncarrier: {margin_db: none}\n"
    clean = load_scenario(written(text)).model_dump()
    assert clean["carrier"]["margin_db"] is None
    assert load_scenario(written(text.replace("\n", "\r\n").encode(encoding))).model_dump() == clean


def test_overrides_reach_into_sections_and_lists(written):
    path = written(GRID + "events: [{at_s: 5, action: die, node: 2}]")
    scenario = load_scenario(path, ["tags.per_node=3", "events.0.at_s=9", "network={random: {nodes: 7}}"])
    assert (scenario.tags.per_node, scenario.events[0].at_s, len(scenario.build()[1])) == (3, 9, 21)
    again = load_scenario(scenario, {"tags.period_s": 5})
    assert (again.tags.per_node, again.tags.period_s, scenario.tags.period_s) == (3, 5, 60)
    with pytest.raises(InputError, match=r"--set tags\.perod_s=1: unknown key"):
        load_scenario(path, ["tags.perod_s=1"])


def test_a_path_starts_where_it_was_written(written, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    for folder in (tmp_path, tmp_path / "elsewhere"):
        (folder / "tags.csv").write_text("tag,host\na,1\n")
    monkeypatch.chdir(tmp_path / "elsewhere")
    path = written(GRID + "tags: {file: tags.csv}")
    assert load_scenario(path).files == [tmp_path / "tags.csv"]
    assert load_scenario(path, ["tags.file=tags.csv"]).files == [tmp_path / "elsewhere" / "tags.csv"]


def test_damaged_files_give_a_scenario_or_a_message(written):
    rng = random.Random(1)
    text, refused = bundled()["grid"].read_text(), 0
    for _ in range(150):
        damaged = list(text)
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(len(text) // 3, len(text))] = rng.choice(
                [*"[]{}:,&*!?|>'\"-\t\n\0%", "", "!!"]
            )
        refused += 1
        with contextlib.suppress(InputError):
            load_scenario(written("".join(damaged)))
            refused -= 1
    assert 100 < refused < 150


def test_init_writes_a_scenario_that_loads_and_never_overwrites(tmp_path):
    init(tmp_path / "mine.yaml", "office")
    assert load_scenario(tmp_path / "mine.yaml").files == [tmp_path / "office.csv"]
    schema = json.loads((tmp_path / SCHEMA_NAME).read_text())
    assert schema["$defs"]["TagSettings"]["properties"]["period_s"]["default"] == 60
    with pytest.raises(InputError, match=r"office\.csv exists already"):
        init(tmp_path / "other.yaml", "office")


@pytest.mark.parametrize(
    ("text", "start_s"),
    [("", 1800), ("duration_s: 900", 450), ("duration_s: 900\ntags: {start_s: 800}", 800)],
)
def test_reads_start_by_half_time_unless_told(written, text, start_s):
    scenario = load_scenario(written(GRID + text))
    assert scenario.tags.start_s == load_scenario(scenario, {"seed": 2}).tags.start_s == start_s


def test_a_broken_plug_in_is_named_with_its_line(written, tmp_path):
    (tmp_path / "mine.py").write_text("x = 1\nimport absent_module\n")
    with pytest.raises(InputError, match=r"ModuleNotFoundError.*mine\.py, line 2"):
        check(load_scenario(written(GRID + "tsch: {schedule: 'mine.py:Mine'}")))


def test_a_default_start_follows_a_later_change_of_the_duration():
    base = load_scenario({"network": {"grid": {"columns": 3, "rows": 2}}, "tags": {"per_node": 1}})
    short = load_scenario(base, {"duration_s": 1200})
    assert (base.tags.start_s, short.tags.start_s) == (1800, 600)
    assert load_scenario(short, {"duration_s": 2000}).tags.start_s == 1000
    assert load_scenario(load_scenario(base, {"tags.start_s": 900}), {"duration_s": 1200}).tags.start_s == 900


def test_a_setup_has_the_defaults_of_a_scenario():
    prepared = prepare(load_scenario({"network": {"grid": {"columns": 3, "rows": 2}}, "duration_s": 1000}))
    plain = Setup(prepared.network, prepared.tags, duration_s=1000)
    assert (plain.seed, plain.scheduler) == (prepared.seed, prepared.scheduler)
    assert dict(plain.reading).items() <= dict(prepared.reading).items()
