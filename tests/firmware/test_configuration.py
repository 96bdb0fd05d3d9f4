"""What the module makes of an application's configuration. The preprocessor alone can tell."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tagloom import firmware
from tagloom.sim.schedules.planned import Planned

STACK = ("MAC_CONF_WITH_TSCH", "NETSTACK_CONF_WITH_IPV6", "ROUTING_CONF_RPL_LITE")
COOJA = (*STACK, "CONTIKI_TARGET_COOJA")

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")


def preprocess(*defines, folder=Path(firmware.__file__).parent):
    """The macros that result, and the compiler's complaints."""
    command = ["gcc", "-E", "-dM", *(f"-D{name}" for name in defines), folder / "tagloom" / "tagloom-conf.h"]
    done = subprocess.run(command, capture_output=True, text=True)
    return dict(line.partition(" ")[2].partition(" ")[::2] for line in done.stdout.splitlines()), done.stderr


@pytest.mark.parametrize(
    ("defines", "complaint"),
    [
        (COOJA[1:], "needs TSCH"),
        (("MAC_CONF_WITH_TSCH", "CONTIKI_TARGET_COOJA"), "needs IPv6 with RPL"),
        (STACK, "needs your network's key"),
        ((*STACK, "LLSEC802154_CONF_ENABLED"), "needs your network's key"),  # Contiki-NG's own is public
        ((*COOJA, "BUILD_WITH_ORCHESTRA", "TAGLOOM_CONF_PLANNED"), "no Orchestra"),
        ((*COOJA, "TSCH_CONF_EB_PERIOD"), "sets beacons"),
    ],
)
def test_what_is_missing_stops_the_compiler(defines, complaint):
    assert complaint in preprocess(*defines)[1]


def test_the_schedule_is_the_model_s_planned_one_unless_the_application_has_its_own():
    macros, complaints = preprocess(*COOJA)
    assert (macros["TAGLOOM_CONF_PLANNED"], complaints) == ("1", "")
    assert ", ".join(map(str, Planned.channels)) in macros["TSCH_CONF_DEFAULT_HOPPING_SEQUENCE"]
    for choice in ("BUILD_WITH_ORCHESTRA", "TSCH_SCHEDULE_CONF_DEFAULT_LENGTH=3"):
        assert preprocess(*COOJA, choice)[0]["TAGLOOM_CONF_PLANNED"] == "0"


def test_the_key_that_comes_with_the_sources_secures_a_board_s_image(tmp_path):
    firmware.write_sources(tmp_path)
    macros, complaints = preprocess(*STACK, "CONTIKI_TARGET_ZOUL", folder=tmp_path)
    assert (macros["LLSEC802154_CONF_ENABLED"], complaints) == ("1", "")
    assert macros["TSCH_SECURITY_CONF_K1"] == macros["TSCH_SECURITY_CONF_K2"] == "TAGLOOM_CONF_KEY"
    assert "LLSEC802154_CONF_ENABLED" not in preprocess(*STACK, "TAGLOOM_CONF_OPEN", folder=tmp_path)[0]
