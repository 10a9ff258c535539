"""What a page's earlier versions said of a post, and its newest no longer does."""

from collections.abc import Mapping, Sequence

from xpose_ray.engine.stage import Archive
from xpose_ray.evidence.pages import stored_pages
from xpose_ray.text.key_terms import key_terms, share
from xpose_ray.text.posts import sentences_of
from xpose_ray.text.sentences import sentence_spans
from xpose_ray.workspace.units import Row

MIN_SHARED_TERMS = 0.5


def withdrawn_sentence(archive: Archive, page_id: str, older: Sequence[str], queries: Sequence[str]) -> Row:
    """The columns of `hits` that give the one which is closest to the queries, if any is close."""
    pages: Mapping[str, Row] = stored_pages(archive, [page_id, *older], with_text=True)
    wanted = [key_terms(sentence) for query in queries for sentence in sentences_of(query)]
    gone = [
        (max((share(terms, key_terms(sentence)) for terms in wanted), default=0), sentence, old)
        for old in older
        for sentence in (pages[old]["text"][start:end] for start, end in sentence_spans(pages[old]["text"]))
        if sentence not in pages[page_id]["text"]
    ]
    closeness, sentence, old = max(gone, default=(0, None, None))
    return {"replaced_page_id": old, "replaced_text": sentence} if closeness >= MIN_SHARED_TERMS else {}
