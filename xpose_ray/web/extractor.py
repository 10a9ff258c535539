"""Extracts in child processes, because a parser stuck in C can only be stopped by killing it.

They are plain subprocesses: `multiprocessing` would import the caller's script again, and misjudges its helper
processes inside a Ray actor. A child ends with its input, and so with its parent.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from xpose_ray.common.collector import collect_rarely
from xpose_ray.errors import ItemError, SetupError
from xpose_ray.web.extract import Article, extract_article

START_TIMEOUT_S = 300

T = TypeVar("T")
Reader = Callable[[bytes, str | None], T]


class Extractor:
    """Each calling thread has a child of its own, so that a kill costs no other page."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._children: dict[int, subprocess.Popen[bytes]] = {}

    def start(self) -> None:
        """Starts this thread's child, if it has none."""
        if threading.get_ident() in self._children:
            return
        command = [sys.executable, "-m", __name__]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self._children[threading.get_ident()] = child
        # The child's imports are not the first page's fault.
        if not isinstance(answer := self._ask(extract_article, b"", None, START_TIMEOUT_S), Article):
            raise SetupError(f"The process that extracts pages does not start: {answer}")

    def extract(self, html: bytes, url: str | None) -> Article:
        return self.read(extract_article, html, url)

    def read(self, reader: Reader[T], html: bytes, url: str | None) -> T:
        self.start()
        answer = self._ask(reader, html, url, self._timeout_s)
        if isinstance(answer, ItemError):
            raise answer
        return answer

    def close(self) -> None:
        while self._children:
            _end(self._children.popitem()[1])

    def _ask(self, reader: Reader[T], html: bytes, url: str | None, timeout_s: float) -> T | ItemError:
        child: Any = self._children[threading.get_ident()]
        deadline, killer = time.monotonic() + timeout_s, threading.Timer(timeout_s, child.kill)
        killer.start()
        answer: T | ItemError | None = None
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            pickle.dump((reader, html, url), child.stdin)
            child.stdin.flush()
            answer = pickle.load(child.stdout)
        killer.cancel()
        timed_out = time.monotonic() >= deadline
        if answer is None or timed_out:
            _end(self._children.pop(threading.get_ident()))
        if answer is not None:
            return answer
        if timed_out:
            return ItemError("extraction_timeout", f"no result after {timeout_s:g} s")
        return ItemError("extraction_failed", "the process died")


def _end(child: subprocess.Popen[bytes]) -> None:
    # Leaving the block closes the pipes and reaps the child.
    with suppress(OSError), child:
        child.kill()


def _serve() -> None:
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    collect_rarely()
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        while True:
            reader, html, url = pickle.load(sys.stdin.buffer)
            try:
                answer = reader(html, url)
            except ItemError as error:
                answer = error
            except Exception as error:  # noqa: BLE001 - whatever a parser raises is this page's counted failure
                answer = ItemError("extraction_failed", repr(error))
            pickle.dump(answer, answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
