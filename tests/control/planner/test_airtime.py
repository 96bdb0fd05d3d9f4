import numpy as np
import pytest
from scipy.stats import nbinom

from tagloom.control.planner.airtime import LONGEST_RUN, beat_copies, window_slots


@pytest.mark.parametrize(("delivery", "risk", "slots"), [(0.9, 2e-4, 4), (0.5, 1e-3, 10), (0.9, 0.5, 1)])
def test_a_beat_is_repeated_until_missing_every_copy_is_within_the_risk(delivery, risk, slots):
    assert beat_copies(delivery, risk) == slots


def test_one_frame_needs_no_acknowledgement_and_a_hopeless_link_gets_no_more_than_the_longest_run():
    # 0.3^9 is 2.0e-5, and 0.3^10 is 5.9e-6.
    assert [window_slots(readings, 0.7, 0.1, 1e-5) for readings in (0, 1, 19)] == [10] * 3
    assert window_slots(19, 0.05, 0.05, 1e-5) == beat_copies(0.05, 1e-5) == LONGEST_RUN


@pytest.mark.parametrize("risk", [1e-5, 1e-3, 0.2])
@pytest.mark.parametrize(("up", "down"), [(0.9, 0.9), (0.6, 0.6), (0.85, 0.4)])
@pytest.mark.parametrize(("readings", "frames"), [(20, 2), (57, 3), (144, 8)])
def test_a_window_is_the_shortest_within_its_risk(readings, frames, up, down, risk):
    def too_short(slots):
        """The acknowledged frames take a negative binomial number of attempts, and the last what is left."""
        failures = np.arange(slots - frames + 1)
        left = slots - (frames - 1) - failures
        return 1 - nbinom.pmf(failures, frames - 1, up * down) @ (1 - (1 - up) ** left)

    slots = window_slots(readings, up, down, risk)
    assert too_short(slots) <= risk < too_short(slots - 1)
