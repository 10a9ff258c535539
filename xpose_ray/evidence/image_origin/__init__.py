"""Reads what an image's file says of its own origin: Content Credentials, EXIF and IPTC."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from xpose_ray.evidence.declaration import Declaration
from xpose_ray.settings import Pool, StageSettings
from xpose_ray.workspace.schemas import INTEGER, Table, texts


class ImageOriginSettings(StageSettings):
    """What an image's file says of its own origin. No address is opened to read it."""

    trust_list: Annotated[Path, AfterValidator(Path.absolute)] | None = None
    """A PEM file of the certificate authorities that vouch for signers. With one, no other signer counts."""
    position: bool = False
    """Whether `image_origin` also gives the camera's position, which then is in every export of it and on the page."""
    pool: Pool = Pool(batch_size=1024)


STAGE = Declaration(
    title="Reading the images' origin",
    settings={"image_origin": ImageOriginSettings},
    tables={
        "image_origins": Table(
            "What the file of one of a post's images says of its origin",
            texts("post_id", "image") | {"number": INTEGER} | texts("signature", "source", "tool", "signer", "summary"),
            {
                "number": "from 1; null if the post has one image",
                "signature": "`verified`, `intact`, `unlisted`, `broken`, `damaged` or `remote`; null if unsigned",
                "source": "`generated`, `partly_generated` or `captured`, if the Content Credentials say",
                "summary": "the sentences that `check` shows, which also give the unsigned metadata",
            },
        )
    },
    is_in_build=lambda settings: settings[ImageOriginSettings].enabled,
    columns={
        "image_origin": """
            SELECT post_id, string_agg(concat('Image ' || number || ': ', summary), chr(10) ORDER BY number)
            FROM image_origins GROUP BY post_id"""
    },
)
