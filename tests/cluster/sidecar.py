"""An object in a process of its own, whose methods a test calls over a pipe."""

import json
import os
import subprocess
import sys

from tests.ray_head import REPOSITORY, kill_tree


class Sidecar:
    def __init__(self, module, environment):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen([sys.executable, "-m", module], cwd=REPOSITORY, env=environment, **pipes)

    def call(self, method, *arguments):
        print(json.dumps([method, *arguments]), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def close(self):
        with self._process:
            kill_tree(self._process.pid)


def serve(target):
    # Whatever else prints, children included, must stay out of the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(target, method)(*arguments)), file=answers, flush=True)
