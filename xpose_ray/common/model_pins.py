"""Finds out which exact model a setting means, without loading it."""

import hashlib
from pathlib import Path
from typing import TypeVar

from xpose_ray.common import trust
from xpose_ray.errors import SetupError
from xpose_ray.settings import ModelRef

Model = TypeVar("Model", bound=ModelRef)

SAMPLE_BYTES = 2**20
SAMPLES_PER_FILE = 16


class ModelPins:
    """Holds each hub model at the commit where a workspace first used it."""

    def __init__(self, revisions: dict[str, str]) -> None:
        self.revisions = dict(revisions)

    def knows(self, repository: str) -> bool:
        """Whether pinning it needs no request to the hub."""
        return any(name.partition("@")[0] == repository for name in self.revisions)

    def pin(self, model: Model, setting: str) -> Model:
        if _is_local(model.model):
            if not (folder := Path(model.model).expanduser()).exists():
                raise SetupError(f"{setting}: there is no folder {model.model}.")
            return model.model_copy(update={"model": str(folder.absolute())})
        known = len(self.revisions)
        revision = self.revision(model.model, model.revision, setting)
        if getattr(model, "trust_remote_code", False):
            _require_trusted_commit(model, revision, setting, is_new=len(self.revisions) > known)
        return model.model_copy(update={"revision": revision})

    def revision(self, repository: str, wanted: str | None, setting: str, probe: str = "config.json") -> str:
        name = f"{repository}@{wanted}" if wanted else repository
        if name not in self.revisions:
            self.revisions[name] = _resolve(repository, wanted, setting, probe)
        return self.revisions[name]


class StoredPins(ModelPins):
    """Never asks the hub: a model that the workspace has not used has done no work."""

    def knows(self, repository: str) -> bool:
        return True

    def revision(self, repository: str, wanted: str | None, setting: str, probe: str = "config.json") -> str:
        return self.revisions.get(f"{repository}@{wanted}" if wanted else repository, wanted or "unused")


def identity(model: ModelRef) -> str:
    """What goes into a recipe for a pinned model. For a folder it is the content, since paths change."""
    return files_digest(Path(model.model)) if _is_local(model.model) else f"{model.model}@{model.revision}"


def files_digest(root: Path) -> str:
    """Digests a file or a folder's files. Weights are sampled, since reading 50 GB would hold up every run."""
    files = [root] if root.is_file() else sorted(path for path in root.glob("[!.]*") if path.is_file())
    summary = hashlib.sha256()
    for file in files:
        size = file.stat().st_size
        summary.update(str(size).encode())
        with file.open("rb") as stream:
            for offset in range(0, size, max(SAMPLE_BYTES, size // SAMPLES_PER_FILE)):
                stream.seek(offset)
                summary.update(stream.read(SAMPLE_BYTES))
    return summary.hexdigest()


def _require_trusted_commit(model: ModelRef, commit: str, setting: str, is_new: bool) -> None:
    """Anyone can put a commit in a hub repository, as a pull request, and a stranger's workspace can then name it."""
    noted = trust.fingerprint(model.model, commit)
    is_trusted = is_new or commit == model.revision or trust.is_noted(noted)
    if not is_trusted and commit != _resolve(model.model, model.revision, setting, "config.json"):
        raise SetupError(
            f"{setting}: {model.model} runs its own code, and the workspace holds it at commit {commit!r}, which is "
            "not its latest. If you trust that commit, give it as the model's `revision`."
        )
    trust.note([noted])


def _is_local(name: str) -> bool:
    return name.startswith(("/", ".", "~")) or Path(name).is_dir()


def _resolve(repository: str, revision: str | None, setting: str, probe: str) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, probe, revision=revision)).parent.name
    except (OSError, ValueError) as error:
        raise SetupError(
            f"{setting}: cannot get {repository} from the Hugging Face hub. Check the name and the network; for a "
            f"gated model, accept its terms and set HF_TOKEN; or name a local copy. ({str(error).splitlines()[0]})"
        ) from error
