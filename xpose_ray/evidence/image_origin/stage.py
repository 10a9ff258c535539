"""Image origin: one unit for each image of a post."""

from pathlib import Path

from xpose_ray.engine.stage import Stage
from xpose_ray.errors import SetupError
from xpose_ray.evidence.context import Context
from xpose_ray.evidence.image_origin import ImageOriginSettings
from xpose_ray.evidence.image_origin.credentials import Credentials, offline_context, read_credentials
from xpose_ray.evidence.image_origin.metadata import read_metadata
from xpose_ray.evidence.image_origin.wording import plain_name
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.units import Outcome, Row, Unit

# Part of the recipe: raise it when files should be read again.
ORIGIN_VERSION = 1


class ImageOriginStage(Stage):
    name = "image_origin"
    writes = ("image_origins",)

    def __init__(self, context: Context) -> None:
        settings = context.settings[ImageOriginSettings]
        super().__init__(context.workspace, settings)
        self._trust_list = _read_trust_list(settings.trust_list) if settings.trust_list else None
        self._with_position = settings.position
        self.recipe = digest(self.name, ORIGIN_VERSION, self._trust_list, settings.position)
        self.summary = "Content Credentials, EXIF and IPTC" + ", with the camera's position" * settings.position

    def units_for(self, post: Row) -> list[Unit]:
        rows = [
            {"post_id": post["post_id"], "image": blob, "number": number if len(post["images"]) > 1 else None}
            for number, blob in enumerate(post["images"], 1)
        ]
        return [self.unit(post["post_id"], row, row) for row in rows]

    def outcome_of(self, unit: Unit) -> Outcome:
        row, data = unit.task, self.archive.read_blob(unit.task["image"])
        signed = read_credentials(data, self._trust_list)
        if not (summary := summary_of(signed, read_metadata(data, self._with_position))):
            return Outcome.empty("no_metadata")
        if signed:
            row = row | {"signature": signed.signature, "source": signed.source}
            row |= {"tool": plain_name(signed.tool), "signer": plain_name(signed.signer)}
        return Outcome.ok(image_origins=[row | {"summary": summary}])


def summary_of(credentials: Credentials | None, metadata: str) -> str:
    """Empty if the file says nothing."""
    return " ".join(filter(None, [credentials and credentials.summary, metadata]))


def _read_trust_list(file: Path) -> str:
    """Its text goes to the workers with the stage, so only the driver needs the file."""
    from c2pa import C2paError

    try:
        if "-----BEGIN CERTIFICATE-----" not in (text := file.read_text(encoding="utf-8")):
            raise ValueError("it holds no certificate")
        offline_context(text)
    except (OSError, ValueError, C2paError) as error:
        raise SetupError(
            f"Cannot read image_origin.trust_list, {file} ({error}). Name a PEM file of certificates, or null."
        ) from None
    return text
