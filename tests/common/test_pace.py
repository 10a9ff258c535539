import pytest

from xpose_ray.common.progress import Pace


def paced(times):
    pace = Pace()
    for done, now in enumerate(times, 1):
        pace.observe(now, done)
    return pace


def test_a_steady_pace_gives_an_estimate_that_ignores_the_start_up():
    assert paced(range(100, 141)).seconds_left(140, 141) == pytest.approx(100)


@pytest.mark.parametrize(
    ("times", "now"),
    [(range(10), 9), ([*range(30), *range(30, 120, 10)], 110), (range(30), 90)],
    ids=["too soon", "slowing", "stalled"],
)
def test_there_is_no_estimate_until_the_pace_is_known(times, now):
    assert paced(times).seconds_left(now, 1000) is None
