import pytest

from tagloom.radio.boards import BOARDS


@pytest.mark.parametrize("dbm", [-24, -15, -10, -5, -1, 0])
def test_a_quiet_firefly_draws_what_the_line_through_its_two_nominal_currents_gives(dbm):
    mw_per_radiated_mw = (102 - 72) / (10**0.7 - 1)
    expected_mw = 72 + mw_per_radiated_mw * (10 ** (dbm / 10) - 1)
    assert BOARDS["firefly"].tx_mw(dbm) == pytest.approx(expected_mw, abs=0.35)
