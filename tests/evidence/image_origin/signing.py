"""Images with Content Credentials and metadata, signed under a certificate authority that is made here."""

import io
from datetime import UTC, datetime, timedelta

import c2pa
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.PngImagePlugin import PngInfo

from tests.helpers import picture
from xpose_ray.evidence.image_origin.credentials import offline_context

IPTC = "http://cv.iptc.org/newscodes/digitalsourcetype/"
BY_AI, BY_CAMERA, FILLED = "trainedAlgorithmicMedia", "digitalCapture", "compositeWithTrainedAlgorithmicMedia"
POSITION = "latitude 48.85833, longitude -2.29444"


def certificate(subject, key, issuer, issuer_key, *extensions):
    def name(words):
        return x509.Name.from_rfc4514_string(f"CN={words},O={words}")

    now, is_authority = datetime.now(UTC), subject == issuer
    dates = now - timedelta(days=1), now + timedelta(days=1)
    builder = x509.CertificateBuilder(
        name(issuer), name(subject), key.public_key(), x509.random_serial_number(), *dates
    )
    for extension in (
        x509.BasicConstraints(is_authority, None),
        x509.KeyUsage(not is_authority, False, False, False, False, is_authority, False, False, False),
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()),
        *extensions,
    ):
        builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints | x509.KeyUsage))
    return builder.sign(issuer_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


class Maker:
    """A signer with an authority of its own, whose certificate is `root`."""

    def __init__(self, name, ocsp_url=None):
        root_key, self._key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        self.root = certificate(f"{name} Root", root_key, f"{name} Root", root_key)
        extensions = [x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.EMAIL_PROTECTION])]
        if ocsp_url:
            ocsp = x509.AuthorityInformationAccessOID.OCSP, x509.UniformResourceIdentifier(ocsp_url)
            extensions.append(x509.AuthorityInformationAccess([x509.AccessDescription(*ocsp)]))
        self._certificate = certificate(name, self._key, f"{name} Root", root_key, *extensions)

    def sign(self, *actions, image=None, tool="Easel", kind="jpeg", remote_url=None, **ingredients):
        """Each of `ingredients` is an image under its relationship, such as `parentOf`."""
        manifest = {"claim_generator_info": [{"name": tool}]}
        manifest["assertions"] = [{"label": "c2pa.actions", "data": {"actions": list(actions)}}]
        builder, signed = c2pa.Builder(manifest, context=offline_context(None)), io.BytesIO()
        if "parentOf" in ingredients:
            builder.set_intent(c2pa.C2paBuilderIntent.EDIT)
        for relationship, data in ingredients.items():
            builder.add_ingredient({"title": "part", "relationship": relationship}, "image/jpeg", io.BytesIO(data))
        if remote_url:
            builder.set_remote_url(remote_url)
            builder.set_no_embed()
        signer = c2pa.Signer.from_callback(
            lambda data: self._key.sign(data, ec.ECDSA(hashes.SHA256())), c2pa.C2paSigningAlg.ES256, self._certificate
        )
        builder.sign(signer, f"image/{kind}", io.BytesIO(image or picture(format=kind)), signed)
        return signed.getvalue()


def created(source_type, **more):
    return {"action": "c2pa.created", "digitalSourceType": IPTC + source_type, **more}


def altered(jpeg):
    """With one bit of its pixels changed."""
    return jpeg[:-9] + bytes([jpeg[-9] ^ 1]) + jpeg[-8:]


def with_metadata(kind="JPEG", taken="2019:03:10 14:05:59", source_type=None):
    """It always has the camera's position."""
    exif, file = Image.Exif(), io.BytesIO()
    exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = taken
    place = {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (48, 51, 30), GPS.GPSLongitudeRef: "W"}
    exif.get_ifd(IFD.GPSInfo).update(place | {GPS.GPSLongitude: (2, 17, 40)})
    claim = f'i:DigitalSourceType="{IPTC}{source_type}"' if source_type else ""
    xmp = f"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
        <r:Description xmlns:i="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" xmlns:e="http://ns.adobe.com/exif/1.0/"
        e:GPSLatitude="48,51.5N" {claim}/></r:RDF></x:xmpmeta>"""
    chunks = PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", xmp)
    Image.open(io.BytesIO(picture(3))).save(file, kind, exif=exif.tobytes(), xmp=xmp.encode(), pnginfo=chunks)
    return file.getvalue()
