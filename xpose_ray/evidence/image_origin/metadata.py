"""An image's unsigned metadata, which anyone can write. The pixels are not decoded."""

import io
import struct
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple, TypeVar

from lxml import etree
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from xpose_ray.common.images import FORMATS
from xpose_ray.evidence.image_origin.wording import HOW_MADE, plain_name, source_of, term_of

T = TypeVar("T")

_NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "iptc": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
}
# Only the file's own description, since an editor nests those of the files that it used.
_SOURCE_TYPE = " | ".join(
    f"//rdf:RDF/rdf:Description/{place}"
    for place in ("@iptc:DigitalSourceType", "iptc:DigitalSourceType/text()", "iptc:DigitalSourceType/@rdf:resource")
)
_DAMAGE = (
    *(OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, LookupError, ArithmeticError),
    *(struct.error, Image.DecompressionBombError),
)


class Metadata(NamedTuple):
    taken_at: datetime | None = None
    """By the camera's clock, whose time zone is not known."""
    source_type: str | None = None
    position: tuple[float, float] | None = None

    @property
    def summary(self) -> str:
        said = []
        if how := HOW_MADE.get(source_of(self.source_type or "") or ""):
            said.append(f"was {how} (IPTC)")
        elif term := plain_name(term_of(self.source_type or "")):
            said.append(f"has the source type “{term}” (IPTC)")
        if self.taken_at:
            said.append(f"was taken on {self.taken_at:%Y-%m-%d at %H:%M} (EXIF)")
        if self.position:
            said.append("was taken at latitude {:.5f}, longitude {:.5f} (EXIF)".format(*self.position))
        return f"Metadata that anyone can write claims that it {' and '.join(said)}." if said else ""


def read_metadata(data: bytes, with_position: bool = False) -> Metadata:
    image = _if_readable(lambda: Image.open(io.BytesIO(data), formats=FORMATS))
    if not image:
        return Metadata()
    return Metadata(
        _if_readable(lambda: _taken_at(image)),
        _if_readable(lambda: _source_type(image)),
        _if_readable(lambda: _position(image)) if with_position else None,
    )


def _if_readable(read: Callable[[], T]) -> T | None:
    """A field that is missing or malformed says nothing, and spoils no other."""
    try:
        return read()
    except _DAMAGE:
        return None


def _exif(image: Image.Image, section: IFD) -> dict:
    # A PNG's own method decodes the whole picture, in case there is EXIF after it.
    return Image.Image.getexif(image).get_ifd(section)


def _taken_at(image: Image.Image) -> datetime:
    return datetime.strptime(_exif(image, IFD.Exif)[Base.DateTimeOriginal][:19], "%Y:%m:%d %H:%M:%S")  # noqa: DTZ007


def _source_type(image: Image.Image) -> str:
    packet = etree.fromstring(image.info["xmp"].strip(b"\0 \n"), etree.XMLParser(resolve_entities=False))
    return str(packet.xpath(_SOURCE_TYPE, namespaces=_NAMESPACES)[0])


def _position(image: Image.Image) -> tuple[float, float] | None:
    gps = _exif(image, IFD.GPSInfo)

    def degrees(angle: GPS, side: GPS) -> float:
        return sum(float(part) / 60**n for n, part in enumerate(gps[angle])) * (-1 if gps[side] in ("S", "W") else 1)

    latitude, longitude = degrees(GPS.GPSLatitude, GPS.GPSLatitudeRef), degrees(GPS.GPSLongitude, GPS.GPSLongitudeRef)
    # A camera that has no fix writes zeros.
    return (latitude, longitude) if 0 < abs(latitude) <= 90 and abs(longitude) <= 180 else None
