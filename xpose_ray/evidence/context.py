"""What a stage is made from."""

from dataclasses import dataclass, field
from importlib import import_module

from xpose_ray.common.model_pins import ModelPins
from xpose_ray.engine.settings import AllSettings
from xpose_ray.engine.stage import Stage
from xpose_ray.errors import SetupError
from xpose_ray.evidence.excluded import ExcludedSources
from xpose_ray.evidence.stages import ORDER, STAGES
from xpose_ray.library.collections import Collection
from xpose_ray.library.index import LibraryIndex
from xpose_ray.library.settings import LibrarySettings
from xpose_ray.web.settings import CredibilitySettings
from xpose_ray.workspace import Workspace


@dataclass(frozen=True)
class Context:
    workspace: Workspace
    settings: AllSettings
    """A stage takes each section that it needs by its class, as in `settings[FetchSettings]`."""
    pins: ModelPins
    excluded: ExcludedSources = field(default_factory=lambda: ExcludedSources(CredibilitySettings(), {}))
    """Only the stages that find or read pages use it."""
    in_a_hurry: bool = False
    """Whether someone waits for a few posts, and so should not wait for a large library's vectors."""
    defers_vectors: bool = False
    """Whether no detector will read the posts' vectors, so that they can wait for a command that needs them."""

    def index_of(self, collection: Collection) -> LibraryIndex:
        return LibraryIndex(self.workspace, collection, self.settings[LibrarySettings], self.pins, self.in_a_hurry)

    def stage(self, name: str) -> Stage:
        """The stage `a_b` is the class `ABStage` in `a_b/stage.py`."""
        module = import_module(f"{__package__}.{name}.stage")
        stage = getattr(module, f"{name.title().replace('_', '')}Stage")(self)
        for later in ORDER[ORDER.index(name) + 1 :]:
            if tables := STAGES[later].tables.keys() & stage.reads:
                raise SetupError(
                    f"{name} reads {min(tables)}, so put it after {later} in ORDER, in evidence/stages.py."
                )
        return stage

    def stages_of_build(self) -> list[Stage]:
        return [self.stage(name) for name, declared in STAGES.items() if declared.is_in_build(self.settings)]
