"""Python runs this as it starts. Each process that loads open_clip then notes when it first calls a model."""

import os
import sys
import time
from pathlib import Path
from typing import Any


class _Watcher:
    def find_spec(self, name: str, *_: Any) -> None:
        if name == "open_clip":
            from torch.nn.modules.module import register_module_forward_pre_hook

            sys.meta_path.remove(self)
            self._hook = register_module_forward_pre_hook(self._note)

    def _note(self, *_: Any) -> None:
        self._hook.remove()
        Path(os.environ["BENCHMARK_FIRST_CALLS"], str(time.time())).touch()


sys.meta_path.insert(0, _Watcher())
