"""The IPTC's digital source types, which both Content Credentials and XMP use."""

from xpose_ray.evidence.image_origin import CAPTURED, GENERATED, PARTLY_GENERATED

_SOURCES = {
    "trainedAlgorithmicMedia": GENERATED,
    "compositeWithTrainedAlgorithmicMedia": PARTLY_GENERATED,
    "compositeSynthetic": PARTLY_GENERATED,
    "digitalCapture": CAPTURED,
    "computationalCapture": CAPTURED,
}


def term_of(source_type: str) -> str:
    """A type is an address that ends in its term."""
    return source_type.strip().rpartition("/")[2]


def source_of(source_type: str) -> str | None:
    return _SOURCES.get(term_of(source_type))
