"""The `local` provider: BM25 over the page library, and perceptual hashes against its images."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import tantivy

from xpose_ray.evidence.search.hits import Hit
from xpose_ray.text.terms import terms
from xpose_ray.workspace.units import Row

SNIPPET_CHARS = 200
MAX_QUERY_TERMS = 256


class LocalIndex:
    def __init__(self, pages: Iterable[Row]) -> None:
        builder = tantivy.SchemaBuilder()
        builder.add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
        builder.add_unsigned_field("number", stored=True)
        self._schema = builder.build()
        index = tantivy.Index(self._schema)
        # With one thread, documents keep their order, and so equal scores keep theirs.
        writer = index.writer(num_threads=1)
        self._pages: list[Hit] = []
        hashes, self._page_of_hash = [], []
        for number, page in enumerate(pages):
            document = tantivy.Document()
            document.add_text("terms", " ".join(terms(f"{page['title']}\n{page['text']}")))
            document.add_unsigned("number", number)
            writer.add_document(document)
            snippet = page["text"][:SNIPPET_CHARS]
            self._pages.append(Hit("local", None, page["url"], page["title"], snippet, page_id=page["page_id"]))
            for image, image_hash in zip(page["images"], page["image_hashes"], strict=True):
                if image_hash:
                    hashes.append(int(image_hash, 16))
                    self._page_of_hash.append((number, image))
        writer.commit()
        writer.wait_merging_threads()
        index.reload()
        self._searcher = index.searcher()
        self._hashes = np.array(hashes, np.uint64)

    def by_text(self, query: str, limit: int) -> list[Hit]:
        # Term queries, so that nothing in a post is read as query syntax.
        wanted = list(dict.fromkeys(terms(query)))[:MAX_QUERY_TERMS]
        clauses = [(tantivy.Occur.Should, tantivy.Query.term_query(self._schema, "terms", t, "freq")) for t in wanted]
        found = self._searcher.search(tantivy.Query.boolean_query(clauses), limit, count=False).hits
        return [replace(self._pages[self._searcher.doc(address)["number"][0]], query=query) for _, address in found]

    def by_image(self, blob: str, image_hash: str, max_distance: int) -> list[Hit]:
        distances = np.bitwise_count(self._hashes ^ np.uint64(int(image_hash, 16)))
        near = np.flatnonzero(distances <= max_distance)
        matches = (self._page_of_hash[row] for row in near[np.argsort(distances[near], kind="stable")])
        return [replace(self._pages[number], query=blob, image=image) for number, image in matches]
