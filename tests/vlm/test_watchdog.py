from threading import Event

import pytest

from xpose_ray.vlm.watchdog import run_watched


def test_results_and_errors_reach_the_caller():
    assert run_watched(lambda: 7, lambda: None) == 7
    with pytest.raises(ZeroDivisionError):
        run_watched(lambda: 1 / 0, lambda: None)


def test_stuck_work_is_abandoned_when_the_check_fails():
    started, released = Event(), Event()

    def stuck():
        started.set()
        released.wait()

    def check():
        if started.is_set():
            raise ConnectionError("the engine died")

    with pytest.raises(ConnectionError):
        run_watched(stuck, check, interval_s=0.01)
    released.set()
