import numpy as np
import pytest

from tagloom.radio.propagation import delivery_ratio
from tagloom.radio.reception import (
    Receiver,
    bit_error_rate,
    chance_alone,
    faded_pdr,
    frailty,
    linear,
    peak_mw,
)
from tagloom.radio.settings import RadioSettings


def test_bit_errors_are_a_coin_toss_without_a_signal_and_rare_at_0_db():
    assert bit_error_rate(0) == pytest.approx(0.5)
    # By hand, the first terms at a ratio of 1: (5448 - 907 + 557 - 492 + 463 - 411 + 323) / 1e6 / 30.
    assert bit_error_rate(1) == pytest.approx(1.64e-4, rel=0.03)


@pytest.mark.parametrize("capture_db", [0.5, 3, 6])
def test_at_the_data_sheets_rejection_one_short_frame_in_a_hundred_is_lost(capture_db):
    receiver = Receiver(RadioSettings(capture_db=capture_db))
    assert receiver.chance_beside(linear(-40), linear(-40 - capture_db), 26) == pytest.approx(0.99, abs=5e-4)


def test_success_rises_smoothly_with_the_margin_and_falls_with_the_length():
    receiver = Receiver(RadioSettings())
    short, long = (
        [receiver.chance_beside(linear(-60), linear(-60 - db), length) for db in (-3, 0, 1, 2, 3, 10)]
        for length in (30, 120)
    )
    assert short == sorted(short)
    assert (short[0], short[-1]) == pytest.approx((0, 1), abs=1e-6)
    assert 0.2 < short[2] < 0.8
    assert long == pytest.approx([chance**4 for chance in short])


def test_noise_and_interference_add_up():
    receiver = Receiver(RadioSettings())
    assert receiver.chance_beside(linear(-60), linear(-65), 60) > 0.99
    assert receiver.chance_beside(linear(-90), linear(-95), 60) < 0.5


def test_length_matters_on_a_weak_link_and_not_on_one_that_is_lossy_by_decree():
    radio = RadioSettings()
    assert chance_alone(0.5, frailty(0.5, -92, radio.half_delivery_dbm), 53) == pytest.approx(0.5**0.5)
    assert chance_alone(0.5, frailty(0.5, -60, radio.half_delivery_dbm), 53) == 0.5


def test_only_signals_that_overlap_in_time_add_up():
    signals = [(0, 10, 1.0), (10, 20, 2.0), (15, 40, 4.0), (50, 60, 100.0)]
    assert peak_mw(signals, 5, 50) == 6
    assert peak_mw(signals, 5, 15) == 2
    assert peak_mw(signals, 40, 50) == 0


def test_a_fade_moves_a_modelled_link_along_the_delivery_curve():
    radio = RadioSettings()
    before, after = delivery_ratio(np.array([-88.0, -93.0]), radio)
    assert faded_pdr(before, -88, 5, radio.half_delivery_dbm) == pytest.approx(after)
    assert faded_pdr(0.9, -60, 5, radio.half_delivery_dbm) == pytest.approx(0.9)
    assert faded_pdr(0.9, -60, 2000, radio.half_delivery_dbm) == pytest.approx(0)
