"""Runs a function in a process with a cap on its memory.

Parquet and XLSX are unpacked by libraries that believe the sizes that a file states, and cannot be stopped midway.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from xpose_ray.errors import XposeError

T = TypeVar("T")

_OUT_OF_MEMORY = 3


def call_capped(mib: int, function: Callable[..., T], *arguments: Any) -> T:
    """Raises MemoryError if the call needs over `mib` beyond its arguments. The function's XposeError passes on."""
    # Arrow's own allocator reserves far more addresses than it uses, and the cap is on addresses.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "ARROW_DEFAULT_MEMORY_POOL": "system"}
    call = pickle.dumps((mib, function, arguments))
    child = subprocess.run([sys.executable, "-P", "-m", __name__], input=call, capture_output=True, env=environment)
    # Native code aborts when it is refused memory.
    if child.returncode == _OUT_OF_MEMORY or child.returncode < 0:
        raise MemoryError
    if child.returncode:
        raise RuntimeError(child.stderr.decode(errors="replace"))
    result = pickle.loads(child.stdout)
    if isinstance(result, XposeError | OSError):
        raise result
    return result


def _cap_memory(mib: int) -> None:
    """Only Linux enforces such a cap."""
    if sys.platform == "linux":
        import resource

        import psutil

        cap, (soft, hard) = psutil.Process().memory_info().vms + mib * 2**20, resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (cap if soft == resource.RLIM_INFINITY else min(cap, soft), hard))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _answer_call() -> None:
    mib, function, arguments = pickle.load(sys.stdin.buffer)
    _cap_memory(mib)
    try:
        pickle.dump(function(*arguments), sys.stdout.buffer)
    except MemoryError:
        os._exit(_OUT_OF_MEMORY)
    except (XposeError, OSError) as error:
        pickle.dump(error, sys.stdout.buffer)


if __name__ == "__main__":
    _answer_call()
