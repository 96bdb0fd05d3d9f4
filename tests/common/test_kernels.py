import os
import subprocess
import sys
from pathlib import Path

SCRIPT = """
import logging
from tagloom.common.kernels import compiled
logging.basicConfig(level=logging.INFO)
@compiled
def double(x):
    return 2 * x
@compiled
def triple(x):
    return 3 * x
print(double(triple(7)))
"""


def run(folder):
    if not (folder / "script.py").exists():  # numba 0.61 drops the cache of a file that is written again
        (folder / "script.py").write_text(SCRIPT)
    names = {"HOME": folder / "home", "XDG_CACHE_HOME": folder / "home", "NUMBA_CACHE_DIR": ""}
    env = os.environ | {name: str(value) for name, value in names.items()}
    done = subprocess.run([sys.executable, folder / "script.py"], env=env, capture_output=True, text=True)
    assert done.stdout == "42\n", done.stderr
    return done.stderr


def test_only_the_first_run_says_that_it_compiles(tmp_path):
    assert run(tmp_path).count("compiling") == 1
    assert "compiling" not in run(tmp_path)


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    # Files in the folders' places stop even root, which permissions do not.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "home").touch()
    assert "set NUMBA_CACHE_DIR" in run(tmp_path)


def test_no_module_compiles_on_its_own():
    root = Path(__file__).parents[2]
    sources = [path for init in root.glob("*/__init__.py") for path in init.parent.rglob("*.py")]
    assert [path.relative_to(root).as_posix() for path in sources if "njit" in path.read_text()] == [
        "common/kernels.py"
    ]


def test_an_edit_to_a_helper_in_another_file_is_compiled(tmp_path):
    imports = "from tagloom.common.kernels import compiled, helper\n"
    (tmp_path / "script.py").write_text(
        f"{imports}from other import scaled\n@compiled\ndef f(x):\n    return scaled(x)\nprint(f(7))"
    )
    for factor in (2, 30):
        (tmp_path / "other.py").write_text(f"{imports}@helper\ndef scaled(x):\n    return {factor} * x")
        done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
        assert done.stdout == f"{7 * factor}\n", done.stderr
