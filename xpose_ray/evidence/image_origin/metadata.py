"""An image's unsigned metadata, which anyone can write. The pixels are not decoded."""

import io
import struct
from contextlib import suppress
from datetime import datetime

from lxml import etree
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from xpose_ray.common.images import FORMATS
from xpose_ray.evidence.image_origin.wording import HOW_MADE, plain_name, source_of, term_of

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


def read_metadata(data: bytes, with_position: bool = False) -> str:
    """A sentence on what it claims, or an empty string."""
    said = []
    with suppress(*_DAMAGE):
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        for read in (_how_made, _when_taken, _where_taken) if with_position else (_how_made, _when_taken):
            # A field that is missing or malformed says nothing, and spoils no other.
            with suppress(*_DAMAGE):
                said.append(read(image))
    return f"Metadata that anyone can write claims that it {' and '.join(filter(None, said))}." if any(said) else ""


def _exif(image: Image.Image, section: IFD) -> dict:
    # A PNG's own method decodes the whole picture, in case there is EXIF after it.
    return Image.Image.getexif(image).get_ifd(section)


def _when_taken(image: Image.Image) -> str:
    """By the camera's clock, whose time zone is not known."""
    time = datetime.strptime(_exif(image, IFD.Exif)[Base.DateTimeOriginal][:19], "%Y:%m:%d %H:%M:%S")  # noqa: DTZ007
    return f"was taken on {time:%Y-%m-%d at %H:%M} (EXIF)"


def _how_made(image: Image.Image) -> str | None:
    packet = etree.fromstring(image.info["xmp"].strip(b"\0 \n"), etree.XMLParser(resolve_entities=False))
    source_type = str(packet.xpath(_SOURCE_TYPE, namespaces=_NAMESPACES)[0])
    if source := source_of(source_type):
        return f"was {HOW_MADE[source]} (IPTC)"
    return f"has the source type “{term}” (IPTC)" if (term := plain_name(term_of(source_type))) else None


def _where_taken(image: Image.Image) -> str | None:
    gps = _exif(image, IFD.GPSInfo)

    def degrees(angle: GPS, side: GPS) -> float:
        return sum(float(part) / 60**n for n, part in enumerate(gps[angle])) * (-1 if gps[side] in ("S", "W") else 1)

    latitude, longitude = degrees(GPS.GPSLatitude, GPS.GPSLatitudeRef), degrees(GPS.GPSLongitude, GPS.GPSLongitudeRef)
    # A camera that has no fix writes zeros.
    has_fix = 0 < abs(latitude) <= 90 and abs(longitude) <= 180
    return f"was taken at latitude {latitude:.5f}, longitude {longitude:.5f} (EXIF)" if has_fix else None
