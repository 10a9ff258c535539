"""The Ray Data actors that run a stage. Each publishes its own results, so only small tasks travel between them."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import ray

from xpose_ray.errors import ItemError, SetupError
from xpose_ray.stages.base import Stage
from xpose_ray.stages.batch import process_batch
from xpose_ray.stages.embeddings import EmbeddingsStage
from xpose_ray.workspace.units import Outcome, Unit
from xpose_ray.workspace.workspace import require_visible


class Ledger:
    """What a stage's actors have begun, which outlives any one of them."""

    def __init__(self, taken: Iterable[str], stage: Stage, run_id: str) -> None:
        self._shared = stage.make_shared(run_id)
        self._open: Counter[str] = Counter()
        self._taken = set(taken)
        self._finished: set[str] = set()
        self._any_succeeded = False
        self._set_aside = 0
        self._actors: list[Any] = []

    def enrol(self, actor: Any) -> None:
        self._actors.append(actor)

    def actors(self) -> list[Any]:
        return self._actors

    def begin(self, name: str) -> int | None:
        """How often this work was begun before and never finished, or None if it is finished."""
        if name in self._finished:
            return None
        self._open[name] += 1
        return self._open[name] - 1

    def finish(self, name: str, succeeded: bool = True) -> None:
        self._finished.add(name)
        self._any_succeeded |= succeeded

    def may_set_aside(self) -> bool:
        """Not a second unit while none has succeeded: then it is the engine that dies, whatever it is given."""
        self._set_aside += 1
        return self._any_succeeded or self._set_aside == 1

    def take(self, keys: Sequence[str]) -> set[str]:
        """Those of the keys that nobody has taken yet."""
        new = set(keys) - self._taken
        self._taken |= new
        return new

    def call_shared(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        return getattr(self._shared, method)(*arguments, **keywords)


class SharedProxy:
    def __init__(self, ledger: Any) -> None:
        self._ledger = ledger

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *arguments, **keywords: ray.get(self._ledger.call_shared.remote(method, *arguments, **keywords))


class StageActor:
    def __init__(self, stage: Stage, run_id: str, ledger: Any, feeds: EmbeddingsStage | None = None) -> None:
        self._stage = stage
        self._run_id = stage.run_id = run_id
        stage.shared = SharedProxy(ledger)
        self._ledger = ledger
        self._feeds = feeds
        self._loaded = False
        ray.get(ledger.enrol.remote(ray.get_runtime_context().current_actor))

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[Any]]:
        units = pickle.loads(batch["units"][0])
        outcomes = self._do(units)
        texts = [row["text"] for outcome in outcomes for row in outcome.rows.get("excerpts", ())]
        return {"done": [len(units)], "units": [pickle.dumps(self._feeds.excerpt_units(texts) if self._feeds else [])]}

    def _do(self, units: Sequence[Unit], suspect: bool = False) -> list[Outcome]:
        """One death may be a lost node. After two, the batch's units are suspects, and each is done alone."""
        # Not in the constructor, where a SetupError would reach the user as "the actor died".
        if not self._loaded:
            require_visible(self._stage.workspace.store)
            self._stage.load()
            self._loaded = True
        name = f"{units[0].key}/{'alone' if suspect else 'batch'}"
        deaths = ray.get(self._ledger.begin.remote(name))
        if deaths is None:
            return []
        if deaths >= 2 and len(units) > 1:
            return [outcome for unit in units for outcome in self._do([unit], suspect=True)]
        if deaths >= (1 if suspect else 2):
            outcome = self._set_aside(units[0])
            ray.get(self._ledger.finish.remote(name, succeeded=False))
            return [outcome]
        outcomes = process_batch(self._stage, units)
        self._stage.workspace.publish(self._run_id, self._stage.name, zip(units, outcomes, strict=True))
        ray.get(self._ledger.finish.remote(name))
        return outcomes

    def _set_aside(self, unit: Unit) -> Outcome:
        if not ray.get(self._ledger.may_set_aside.remote()):
            raise SetupError(
                f"The {self._stage.name} actor dies on everything that it is given; is it out of memory? Lower "
                f"{self._stage.name}.pool.batch_size, then run again with --set run.retry_failed=true."
            )
        outcome = Outcome.failed(ItemError("worker_crashed", "its actor kept dying on this unit"))
        self._stage.workspace.publish(self._run_id, self._stage.name, [(unit, outcome)])
        return outcome


class FedActor(StageActor):
    """Embeds excerpts as they are made. Whatever it misses is found missing when its own stage's turn comes."""

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[Any]]:
        units = {unit.key: unit for payload in batch["units"] for unit in pickle.loads(payload)}
        if new := ray.get(self._ledger.take.remote(list(units))):
            self._do([unit for key, unit in units.items() if key in new])
        return {"done": list(batch["done"])}
