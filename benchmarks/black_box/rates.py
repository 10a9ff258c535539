"""The steady rate of a build, from when its slowest model served each request and when each post was finished."""

from collections.abc import Sequence
from statistics import median

from benchmarks.black_box.replica_log import Served


def steady_rate(served: Sequence[Served], finished_at: Sequence[float], start: float, end: float) -> float:
    """The posts a second between two times. Both sequences are sorted, and cover the whole build.

    Posts finish a group at a time, which is too coarse to count in a short window, so requests are counted instead. If
    the later stages fall further behind during the window, the time that they lose is added to it.
    """
    per_post = len(served) / len(finished_at)
    replied_at = sorted(request.replied_at for request in served)
    lags = [
        finished_at[int(rank / per_post)] - replied_at[rank]
        for rank, request in enumerate(served)
        if start < request.served_at <= end
    ]
    if len(lags) < 2:
        return 0
    half = len(lags) // 2
    # The middles of the two halves are half a window apart.
    lost_s = 2 * max(median(lags[half:]) - median(lags[:half]), 0)
    return len(lags) / per_post / (end - start + lost_s)
