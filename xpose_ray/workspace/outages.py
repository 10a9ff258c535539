"""Tells a fault of the storage from a fault of one file, waits out those that pass, and names the others."""

import logging
import os
import re
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from typing import ParamSpec, TypeVar

import duckdb
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random_exponential

from xpose_ray.errors import SetupError, StorageError

P = ParamSpec("P")
T = TypeVar("T")

WAIT_VARIABLE = "XPOSE_STORE_WAIT_S"
DEFAULT_WAIT_S = 300
LONGEST_PAUSE_S = 10

# By their text, which is all that is left of an error that has come through Arrow and then DuckDB.
_AWAY = re.compile(
    r"AWS Error (NETWORK_CONNECTION|REQUEST_TIMEOUT|SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE|INTERNAL_FAILURE"
    r"|UNKNOWN \(HTTP status (408|429|5\d\d)\))|google::cloud::Status\((UNAVAILABLE|DEADLINE_EXCEEDED)"
)
_FULL = re.compile(r"No space left on device|Disk quota exceeded|File too large|or disk is full|HTTP status 507")
_FAILING = re.compile(r"Input/output error|Stale file handle|Transport endpoint is not connected")
_REFUSED = re.compile(r"AWS Error (?!NO_SUCH_KEY|RESOURCE_NOT_FOUND)")
_KEPT = "Finished work is kept, and the same command continues it."

logger = logging.getLogger(__name__)

_may_wait = ContextVar("may_wait", default=True)


class StoreAwayError(StorageError):
    """It does not answer, or is overloaded, and may well be back soon."""


class StoreRefusalError(StorageError):
    """It answers, and will not do what is asked."""


def is_outage(error: Exception) -> bool:
    """Whether it says nothing about the file that was asked for. A refusal may: one object can be private."""
    return isinstance(error, StorageError) and not isinstance(error, StoreRefusalError)


@contextmanager
def naming_storage_faults() -> Iterator[None]:
    """Raises them as StorageError. A missing or damaged file is none."""
    try:
        yield
    except StorageError:
        raise
    except (OSError, duckdb.Error, sqlite3.Error) as error:
        cause = str(error).partition("\n")[0]
        if _FULL.search(cause):
            scratch = tempfile.gettempdir()
            raise StorageError(
                f"The disk is full ({cause}). Make room in the workspace and in {scratch} (TMPDIR). {_KEPT}"
            ) from error
        if _FAILING.search(cause):
            raise StorageError(f"The disk is failing ({cause}). {_KEPT}") from error
        if _AWAY.search(cause):
            raise StoreAwayError(f"The object store does not answer ({cause}).") from error
        if "AWS Error NO_SUCH_BUCKET" in cause:
            raise StoreRefusalError(f"There is no such bucket. Make it, or check its name. ({cause})") from error
        if _REFUSED.search(cause):
            raise StoreRefusalError(
                f"The object store refuses ({cause}). Check the bucket, and the keys on every node."
            ) from error
        raise


def waits_for_store(function: Callable[P, T]) -> Callable[P, T]:
    """Calls it again while the store is away, so it must be safe to repeat."""
    once = naming_storage_faults()(function)

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        # Preparing to retry takes longer than most of a disk's calls do.
        try:
            return once(*arguments, **options)
        except StoreAwayError as error:
            return _waited_out(error, partial(once, *arguments, **options))

    return call


@contextmanager
def without_waiting() -> Iterator[None]:
    before = _may_wait.set(False)
    try:
        yield
    finally:
        _may_wait.reset(before)


def _waited_out(first: StoreAwayError, again: Callable[[], T]) -> T:
    """What it raises is no longer a StoreAwayError, or each caller that waits would begin its own wait."""
    if not _may_wait.get():
        raise StorageError(f"{first} Check its address and the network.")
    seconds = os.environ.get(WAIT_VARIABLE) or str(DEFAULT_WAIT_S)
    if not seconds.isdecimal():
        raise SetupError(f"The object store does not answer, and {WAIT_VARIABLE} is not a whole number of seconds.")
    logger.warning("%s Trying for up to %s s.", first, seconds)
    is_away, pauses = retry_if_exception_type(StoreAwayError), wait_random_exponential(max=LONGEST_PAUSE_S)
    try:
        return Retrying(retry=is_away, stop=stop_after_delay(int(seconds)), wait=pauses, reraise=True)(again)
    except StoreAwayError as error:
        raise StorageError(f"{error} Gave up after {seconds} s ({WAIT_VARIABLE}). {_KEPT}") from error
