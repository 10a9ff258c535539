"""The verdicts that a reviewer can give, and how they relate to a model's."""

from collections.abc import Collection

from xpose_ray.datasets.labels import workspace_classes
from xpose_ray.reviewing.wording import scorer
from xpose_ray.workspace.labels import BINARY_CLASSES, MISLEADING, NOT_MISLEADING, UNSURE
from xpose_ray.workspace.manifest import Manifest
from xpose_ray.workspace.units import Row


class Choices:
    def __init__(self, manifest: Manifest, used_by_models: Collection[str]) -> None:
        classes, misleading = workspace_classes(manifest)
        self._misleading, self._known = {MISLEADING, *misleading}, {*BINARY_CLASSES, *classes}
        both_sides = 0 < len(misleading) < len(classes)
        self.classes = classes if both_sides and set(used_by_models) <= {*classes, UNSURE} else BINARY_CLASSES
        self.offered = [*self.classes, UNSURE]

    def allows(self, verdict: str) -> bool:
        """More than is offered, since undo can bring back a review that was given under another model."""
        return verdict == UNSURE or verdict in self._known

    def tone(self, verdict: str | None, probability: float | None = None) -> str:
        """`bad`, `good`, `unsure` or `none`. A model from elsewhere has classes that only its probability explains."""
        if verdict is None or verdict == UNSURE:
            return verdict or "none"
        misleading = verdict in self._misleading if verdict in self._known else (probability or 0) >= 0.5
        return "bad" if misleading else "good"

    def agreeing(self, verdict: Row) -> str | None:
        """The review that agrees with a model's verdict. None where the model took no side."""
        name = verdict.get("verdict")
        if name in self.classes:
            return name
        return {"bad": MISLEADING, "good": NOT_MISLEADING}.get(self.tone(name, verdict.get("probability")))

    def overruling(self, verdict: Row) -> str | None:
        """The review that contradicts it, if there is only one."""
        others = [name for name in self.classes if name != self.agreeing(verdict)]
        return others[0] if len(others) == 1 else None

    def remark(self, reviewed: str | None, judged_beside: str | None, verdict: Row) -> str:
        """What to know about a review. It answers what it was `judged_beside`, which `verdict` may have replaced."""
        if reviewed and judged_beside != verdict.get("verdict"):
            return "given before the latest check"
        agreeing = self.agreeing(verdict)
        if reviewed in (None, UNSURE) or agreeing is None:
            return ""
        same = reviewed == agreeing if reviewed in self.classes else self.tone(reviewed) == self.tone(agreeing)
        return "" if same else f"overrules the {scorer(verdict['model']) or 'finding'}"
