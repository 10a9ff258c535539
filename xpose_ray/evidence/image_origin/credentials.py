"""An image's Content Credentials (C2PA), validated without a request to any address."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from xpose_ray.evidence.image_origin.wording import GENERATED, HOW_MADE, PARTLY_GENERATED, quoted, source_of
from xpose_ray.workspace.units import Row

if TYPE_CHECKING:
    from c2pa import Context

# These signatures hold. The signer is on the trust list, or there is no list, or the signer is not on it.
VERIFIED, INTACT, UNLISTED = "verified", "intact", "unlisted"
BROKEN, DAMAGED, REMOTE = "broken", "damaged", "remote"
_UNREAD = {
    DAMAGED: "The file has Content Credentials that are damaged and could not be read.",
    REMOTE: "The file links to Content Credentials that are stored elsewhere. The link was not opened.",
}
_STANDING = {
    VERIFIED: "The signature is intact, and the signer was verified against the trust list.",
    INTACT: "The signature is intact, but the signer was not verified: anyone can sign in any name.",
    UNLISTED: "The signature is intact, but the trust list does not vouch for the signer.",
    BROKEN: "The signature does not hold, so this may not be true of this picture.",
}
# By default the SDK downloads a manifest that a file links to, and looks up the identities that a manifest names.
_OFFLINE = {
    "verify": {"remote_manifest_fetch": False, "ocsp_fetch": False},
    "core": {"decode_identity_assertions": False, "allowed_network_hosts": []},
}
# These failures are the certificate's. Any other means that the signature, or what it covers, is not as it was made.
_UNTRUSTED, _EXPIRED = "signingCredential.untrusted", "signingCredential.expired"
_TRUSTED = "signingCredential.trusted"
_BY_AI = (GENERATED, PARTLY_GENERATED)


class Credentials(NamedTuple):
    signature: str
    source: str | None = None
    tool: str | None = None
    signer: str | None = None
    """Of the manifest that names the source, or else of the newest."""
    last_signer: str | None = None
    is_expired: bool = False

    @property
    def summary(self) -> str:
        """It says no more than the file proves."""
        if self.signature in _UNREAD:
            return _UNREAD[self.signature]
        signers = " and later of ".join(dict.fromkeys(quoted(own, "signer") for own in (self.signer, self.last_signer)))
        made = f"{HOW_MADE.get(self.source or '', 'made or edited')}, with {quoted(self.tool, 'tool')}"
        standing = _STANDING[self.signature] + " A certificate has expired." * self.is_expired
        return f"Content Credentials in the name of {signers} say that it was {made}. {standing}"


class _Origin(NamedTuple):
    source: str | None
    tool: str | None
    manifest: Row
    links: tuple[Row, ...] = ()
    """The ingredients that lead to that manifest, each with the label of the manifest that lists it as `owner`."""


@cache
def offline_context(trust_list: str | None) -> "Context":
    """`trust_list` is PEM text."""
    from c2pa import Context

    return Context.from_dict(_OFFLINE | ({"trust": {"trust_anchors": trust_list}} if trust_list else {}))


def read_credentials(data: bytes, trust_list: str | None = None) -> Credentials | None:
    """None if the file has none, and links to none."""
    # Few files have a manifest or a link to one, and the others need not load the SDK.
    if b"c2pa" not in data and b"dcterms:provenance" not in data:
        return None
    from c2pa import C2paError, Reader

    context = offline_context(trust_list)
    try:
        with Reader(None, io.BytesIO(data), context=context) as reader:
            return _credentials(json.loads(reader.json()), bool(trust_list))
    except C2paError.ManifestNotFound:
        return None
    except C2paError as error:
        if str(error).startswith("Remote"):
            return Credentials(REMOTE)
        # The four letters can also be chance, or a word in a caption.
        return Credentials(DAMAGED) if b"jumb" in data else None
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
        # The SDK passes on an assertion of any shape.
        return Credentials(DAMAGED)


def _credentials(store: Row, has_trust_list: bool) -> Credentials:
    manifests, results = store["manifests"], store["validation_results"]
    origin = _origin(store["active_manifest"], manifests, set())
    # What an older manifest says is only as good as each signature from there to here.
    failures = _codes(results["activeManifest"], "failure")
    failures.update(*(_failures(link, origin.links, results) for link in origin.links))
    if failures - {_UNTRUSTED, _EXPIRED} or "claimSignature.validated" not in _codes(results["activeManifest"]):
        signature = BROKEN
    else:
        signature = INTACT if not has_trust_list else UNLISTED if failures else VERIFIED
    signer, last_signer = map(_signer, (origin.manifest, manifests[store["active_manifest"]]))
    return Credentials(signature, origin.source, origin.tool, signer, last_signer, _EXPIRED in failures)


def _codes(results: Row, kind: str = "success") -> set[str]:
    return {status["code"] for status in results.get(kind, ())}


def _failures(link: Row, links: Sequence[Row], results: Row) -> set[str]:
    """The SDK reports only how an ingredient's validation differs from what the signers after it recorded."""
    recorded = _codes(link.get("validation_results", {}).get("activeManifest", {}), "failure")
    recorded |= _codes(link, "validation_status")
    for later in links:
        recorded |= _codes(_delta(link, later.get("validation_results", {})), "failure")
    if _TRUSTED in _codes(found := _delta(link, results)):
        recorded.discard(_UNTRUSTED)
    return recorded | _codes(found, "failure")


def _delta(link: Row, results: Row) -> Row:
    address, deltas = f"{link['owner']}/c2pa.assertions/{link['label']}", results.get("ingredientDeltas", ())
    return next((each["validationDeltas"] for each in deltas if each["ingredientAssertionURI"].endswith(address)), {})


def _origin(label: str, manifests: Mapping[str, Row], seen: set[str]) -> _Origin:
    """The picture is what it was created as or opened from, unless something of another kind was added to it."""
    seen.add(label)
    manifest = manifests[label]
    actions = list(_actions(manifest))
    bases: list[_Origin] = []
    added: list[_Origin] = []
    for action in actions:
        if source := source_of(action.get("digitalSourceType") or ""):
            is_whole = action["action"] == "c2pa.created"
            (bases if is_whole else added).append(_Origin(source, _tool(manifest, action), manifest))
    # An ingredient that was only an input, such as a prompt or a reference, is not in the picture.
    for ingredient in (each for each in manifest.get("ingredients", ()) if each["relationship"] != "inputTo"):
        own = _Origin(None, None, manifest)
        if (older := ingredient.get("active_manifest")) in manifests and older not in seen:
            own = _origin(older, manifests, seen)
            own = own._replace(links=(*own.links, ingredient | {"owner": label}))
        (bases if _was_opened(ingredient, actions) else added).append(own)
    base = next((each for each in bases if each.source), _Origin(None, _tool(manifest, {}), manifest))
    by_ai = next((each for each in (base, *added) if each.source in _BY_AI), None)
    if not by_ai or (base.source == GENERATED and all(each.source in _BY_AI for each in added)):
        return base
    return by_ai._replace(source=PARTLY_GENERATED)


def _actions(manifest: Row) -> Iterator[Row]:
    for assertion in manifest.get("assertions", ()):
        if assertion["label"].startswith("c2pa.actions"):
            yield from assertion["data"]["actions"]


def _was_opened(ingredient: Row, actions: Sequence[Row]) -> bool:
    """Photoshop lists the file that it opened as a component, and names it in the action."""
    opened = [action.get("parameters", {}).get("instanceId") for action in actions if action["action"] == "c2pa.opened"]
    return bool(ingredient["relationship"] == "parentOf" or ingredient.get("instance_id", "") in opened)


def _tool(manifest: Row, action: Row) -> str | None:
    """Such as "GPT-4o in ChatGPT"."""
    program = next(iter(manifest.get("claim_generator_info") or ()), manifest.get("claim_generator"))
    names = (each["name"] if isinstance(each, dict) else each for each in (action.get("softwareAgent"), program))
    return " in ".join(dict.fromkeys(filter(None, names))) or None


def _signer(manifest: Row) -> str | None:
    signature = manifest.get("signature_info", {})
    return signature.get("issuer") or signature.get("common_name") or None
