"""Measures how a post presents its picture: as a record of something real, or openly as made up."""

import regex

from xpose_ray.evidence.stances.roles import Roles, statements_of
from xpose_ray.evidence.stances.scoring import InferenceModels
from xpose_ray.text.posts import plain_query
from xpose_ray.text.sentences import sentence_spans
from xpose_ray.workspace.units import Row

# Part of a unit's key, so that raising it redoes no stance.
PRESENTATION_VERSION = 2
DISCLOSURES = (
    "The picture was made with AI.",
    "The picture is an illustration.",
    "The picture is fake.",
    "This is artwork.",
    "This is not real.",
    "This is a joke or a fantasy.",
)
# Only a sentence that speaks of its picture is asked these, since the model finds them in many a plain caption.
DENIALS = ("What is shown is not real.", "The picture does not show it.")
# The inference model does not know these names, which are the same in every language.
_GENERATORS = r"mid ?journey|dall.?e|(?:chat ?)?gpt|stable ?diffusion|sdxl|firefly|gemini|grok|sora|nano ?banana"
_GENERATOR = regex.compile(rf"(?<![a-z])(?:{_GENERATORS})(?![a-z])", regex.IGNORECASE)


def presentation_of(said: str, all_words: str, roles: Roles, models: InferenceModels) -> Row:
    """The columns of `presentations`. `all_words` also has a label in the image that is too short to be a statement."""
    asserted = [each.text for each in statements_of(said, roles) if each.is_denied is False]
    scores = {text: max(roles.frames(text).depiction, roles.scene(text)) for text in asserted}
    statement = max(scores, key=scores.__getitem__, default=None)
    if not statement or not scores[statement]:
        return {"as_real": 0}
    return {"statement": statement, "as_real": scores[statement], "disclosure": _disclosure(all_words, roles, models)}


def _disclosure(words: str, roles: Roles, models: InferenceModels) -> float:
    if _GENERATOR.search(words):
        return 1
    # Tags are kept, and each sentence is read alone, since the model gives nothing for a long text.
    lines = [plain for line in words.splitlines() if (plain := plain_query(line))]
    sentences = [line[start:end] for line in lines for start, end in sentence_spans(line)]
    pairs = [(sentence, disclosure) for sentence in sentences for disclosure in DISCLOSURES]
    pairs += [(sentence, denial) for sentence in sentences if roles.frames(sentence).depiction for denial in DENIALS]
    framed = (max(frames.imitation, frames.debunk) for frames in map(roles.frames, sentences))
    return max([*models.entailments(pairs), *framed], default=0)
