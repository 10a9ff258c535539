"""Turns what a library raises for a damaged file into a message that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager

from xpose_ray.errors import InputError, StorageError


@contextmanager
def refusing(why: str, *faults: type[Exception], remedy: str = "") -> Iterator[None]:
    """A store that is down or a lack of memory is not the file's fault, though it may come as one of `faults`."""
    try:
        yield
    except (StorageError, MemoryError):
        raise
    except faults as error:
        raise InputError(f"{why}: {str(error)[:200].rstrip('.')}. {remedy}".rstrip()) from error
