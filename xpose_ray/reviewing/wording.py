"""The workspace's codes, in a fact-checker's words."""

from xpose_ray.evaluation.plot_captions import PLOT_CAPTIONS
from xpose_ray.evidence.stages import STAGES

TITLES = {"import": "Import", **{name: stage.title for name, stage in STAGES.items()}, "verdicts": "Scoring"}
CREDIBILITY = {
    "fact_check": "Fact-check",
    "low_credibility": "Low credibility",
    "social_platform": "Social platform",
    "unrated": "Unrated source",
}
# Each with its tone.
FINDINGS = {
    "refuted": ("Refuted", "bad"),
    "conflicting": ("Conflicting", "unsure"),
    "supported": ("Supported", "good"),
    "not_enough": ("Not enough evidence", "none"),
}
STANCES = {
    "refutes": ("Refutes the post", "bad"),
    "supports": ("Supports the post", "good"),
    "neutral": ("Neutral", ""),
}
FACT_KINDS = {
    "matched": "Already checked",
    "replaced": "A page was replaced",
    "rated": "Rated fact-check found",
    "fact_check_page": "Fact-check found",
}
EXCERPT_KINDS = {
    "summary": "A model's summary, not the page's words",
    "imported": "Came with the data set; may not be word for word",
    "caption": "The page's title, and any caption of the image",
}
_REASONS = {
    "nothing_relevant": "Nothing on the page bears on the post",
    "sentence_too_long": "The page's text runs on too long to be quoted whole",
    "social_platform": "Social platforms are not used as evidence",
    "low_credibility": "The site is on a low-credibility list",
    "no_saved_page": "No saved copy, and downloads are off",
    "not_html": "Not a web page",
    "not_an_image": "Not an image",
    "no_text": "No readable text",
    "consent_wall": "Only a consent notice could be read",
    "error_page": "Only an error page could be read",
    "robots_disallowed": "The site forbids crawlers",
    "robots_unreachable": "The site's rules for crawlers could not be read",
    "host_deferred": "The site asked to be tried later",
    "timeout": "No answer in time",
    "connection_failed": "No connection",
    "private_address": "The address is on a private network",
    "no_results": "Nothing was found",
    "nothing_to_search": "No search source was set up",
    "post_has_no_image": "The post has no image",
    "post_has_no_text": "The post has no text",
    "calls_failed": "The search service failed",
    "no_public_url": "The service needs a public address for the image",
    "spending_cap": "The spending cap was reached",
    "vlm_echo": "The model only repeated its instructions",
    "vlm_empty_reply": "The model gave an empty reply",
    "vlm_unavailable": "The model did not answer",
    "vlm_rejected": "The model refused the request",
    **dict.fromkeys(("vlm_not_json", "vlm_wrong_shape", "vlm_cut_off"), "The model's reply could not be read"),
    "turned_off": "Turned off in the settings",
    "evidence_imported": "The evidence came with the data set",
    **dict.fromkeys(("words_need_tesseract_packs", "words_not_legible"), "Some words in an image were not read"),
    "frames_not_read": "Some frames were not read",
    "image_missing": "An image was not found",
    "image_unreadable": "An image could not be read",
    "image_is_a_path": "A photo was not uploaded with the table",
    "image_not_downloaded": "A photo could not be downloaded",
    "image_private_address": "A photo's address is on a private network",
}


def scorer(model: str | None) -> str | None:
    """What a stored verdict's model is called. None where the verdict only repeats the finding, or its absence."""
    if model in (None, "finding", "none"):
        return None
    return "judge" if model.startswith("zero-shot ") else "detector"


def plot_caption(path: str) -> str:
    """From a path under `reports/`, whose folder names the model."""
    model, _, file = path.rpartition("/")
    caption = PLOT_CAPTIONS.get(file, file)
    return f"{caption} ({model})" if model else caption


def reason_in_words(reason: str | None) -> str:
    reason = reason or "no reason recorded"
    if reason.startswith("http_"):
        return f"The site answered with error {reason.removeprefix('http_')}"
    return _REASONS.get(reason, reason.replace("_", " ").capitalize())
