"""Child processes of a benchmark: ending them, and the CPU time that they take."""

import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psutil


def with_descendants(pids: Iterable[int]) -> list[psutil.Process]:
    found = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            found += [root := psutil.Process(pid), *root.children(recursive=True)]
    return found


def kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def running(command: Sequence[Any], **options: Any) -> Iterator[subprocess.Popen[str]]:
    """If the process is still there when the block ends, it is killed with all that it has started."""
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                kill(with_descendants([process.pid]))


class CpuTimes:
    """Of a process and its descendants. One that has ended keeps the figure of the last look at it."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self.seconds: dict[psutil.Process, float] = {}
        self.titles: dict[psutil.Process, str] = {}

    def look(self) -> None:
        for process in {*self.seconds, *with_descendants([self._pid])}:
            with suppress(psutil.Error):
                if process.is_running():
                    times, command = process.cpu_times(), " ".join(process.cmdline()).strip()
                    self.seconds[process] = times.user + times.system
                    # Ray names a worker after what it runs, and a process that is ending has no command line.
                    if command or process not in self.titles:
                        self.titles[process] = command if command.startswith("ray::") else process.name()
