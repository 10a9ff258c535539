"""Settings of the excerpt selector that needs no VLM."""

from pydantic import Field, PositiveInt

from xpose_ray.encoders.settings import TextModel
from xpose_ray.settings import Section


class RankerSettings(Section):
    """How the ranker chooses the sentences of an excerpt."""

    encoder: TextModel = TextModel()
    """The sentence encoder that compares meanings; `min_relevance` suits the default one."""
    max_sentences: PositiveInt = 4
    """The most sentences in one excerpt."""
    shortlist_sentences: PositiveInt = 16
    """How many sentences of a page are embedded and considered, which sets the ranker's speed."""
    min_relevance: float = Field(default=0.7, ge=-1, le=3)
    """A page is quoted only if a sentence's cosine with the post plus twice its share of the words reaches this."""
