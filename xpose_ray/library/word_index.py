"""A tantivy index that is kept in the workspace, on a disk or in a bucket.

Tantivy's segment files never change, and its `meta.json` says which of them count. So it works in a temporary folder,
and an update is stored as the new segments, then the ids that it holds, then `meta.json`. A kill leaves the old index.
"""

import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import tantivy
from pyarrow import fs

from xpose_ray.library.collections import Document
from xpose_ray.text.key_terms import word_stems
from xpose_ray.workspace.keys import content_id
from xpose_ray.workspace.store import Store, write_whole
from xpose_ray.workspace.temporary import TemporaryFolder
from xpose_ray.workspace.units import Row

# Part of the folder's name: raise it when terms or fields change.
WORDS_VERSION = 1
MAX_QUERY_TERMS = 256
MOST_TIED = 1000
_META = "meta.json"
_SEGMENT_FILE = re.compile(r"([0-9a-f]{32})\.(?:(\d+)\.del|[a-z]+)")


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("id", stored=True, tokenizer_name="raw", index_option="basic")
    builder.add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
    builder.add_bytes_field("fields", stored=True)
    return builder.build()


def _named_by(meta: bytes, names: Iterable[str]) -> set[str]:
    """The files of its segments. Each segment's deletions are in a file that is named by when they were made."""
    deleted_at = {
        s["segment_id"].replace("-", ""): (s["deletes"] or {}).get("opstamp") for s in json.loads(meta)["segments"]
    }
    parts = filter(None, map(_SEGMENT_FILE.fullmatch, names))
    return {part[0] for part in parts if part[1] in deleted_at and part[2] in (None, str(deleted_at[part[1]]))}


@lru_cache(1024)
def _require_whole(file: Path, changed_at: int) -> None:
    """Tantivy ends each file with its checksum, in JSON that the last eight bytes measure, but never checks it."""
    with pa.memory_map(str(file)) as mapped:
        data = memoryview(mapped.read_buffer())
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    if footer < 0 or zlib.crc32(data[:footer]) != json.loads(bytes(data[footer:-8]))["crc"]:
        raise ValueError(f"{file} is damaged")


@cache
def _downloads() -> TemporaryFolder:
    """A segment's file never changes, so a process fetches each from a bucket once."""
    return TemporaryFolder("index")


class WordIndex:
    def __init__(self, store: Store, name: str) -> None:
        """One that is missing or damaged opens empty, and `update` makes it again."""
        self._store, self._folder, self._schema = store, f"index/{name}-words-{WORDS_VERSION}", _schema()
        self._stored = {file.base_name for file in store.list(self._folder)}
        try:
            self._open()
        except (ValueError, KeyError, FileNotFoundError):
            self._local, self._stored, self._ids_file = TemporaryFolder("index"), set(), ""
            self._index = tantivy.Index(self._schema, str(self._local.path))
            self._searcher = self._index.searcher()

    def _open(self) -> None:
        self._local, meta = TemporaryFolder("index"), self._store.read(f"{self._folder}/{_META}")
        self._ids_file = f"{content_id(meta)}.ids"
        if self._ids_file not in self._stored:
            raise FileNotFoundError(self._ids_file)
        (self._local.path / _META).write_bytes(meta)
        # Any other file is from an update that was killed, and its name may be needed again.
        self._stored = _named_by(meta, self._stored)
        for name in self._stored:
            _require_whole(file := self._on_this_machine(name), file.stat().st_ctime_ns)
            (self._local.path / name).symlink_to(file)
        self._index = tantivy.Index(self._schema, str(self._local.path))
        self._searcher = self._index.searcher()
        if pc.sum(pc.ascii_is_alnum(self._ids()), min_count=0).as_py() != self._searcher.num_docs:
            raise ValueError(f"{self._ids_file} is damaged")

    def _on_this_machine(self, name: str) -> Path:
        if isinstance(self._store.filesystem, fs.LocalFileSystem):
            return Path(self._store.path(f"{self._folder}/{name}"))
        if not (copy := _downloads().path / name).exists():
            write_whole(fs.LocalFileSystem(), str(copy), self._store.read(f"{self._folder}/{name}"))
        return copy

    def missing(self, ids: pa.Array) -> list[str]:
        return list(ids.filter(pc.invert(pc.is_in(ids, self._ids()))).to_pylist())

    def update(self, ids: pa.Array, read: Callable[[Sequence[str]], Iterable[Document]]) -> Iterator[int]:
        """Makes it hold just these ids, and yields 1 for each that it adds. It needs the workspace's lease."""
        held, new = self._ids(), self.missing(ids)
        gone = held.filter(pc.invert(pc.is_in(held, ids))).to_pylist()
        if not (new or gone):
            return
        writer = self._index.writer(num_threads=1)
        for old in gone:
            writer.delete_documents_by_term("id", old)
        for document in read(new):
            entry = tantivy.Document(id=document.id, terms=" ".join(word_stems(document.words)))
            entry.add_bytes("fields", json.dumps(document.fields).encode())
            writer.add_document(entry)
            yield 1
        writer.commit()
        writer.wait_merging_threads()
        self._index.reload()
        self._searcher = self._index.searcher()
        self._save(ids)

    def _ids(self) -> pa.Array:
        stored = self._store.read(f"{self._folder}/{self._ids_file}") if self._ids_file else b""
        return pa.array(stored.decode().split(), pa.string())

    def _save(self, ids: pa.Array) -> None:
        meta = (self._local.path / _META).read_bytes()
        files = _named_by(meta, (file.name for file in self._local.path.iterdir()))
        for name in files - self._stored:
            self._store.write(f"{self._folder}/{name}", (self._local.path / name).read_bytes(), durable=True)
        self._ids_file = f"{content_id(meta)}.ids"
        self._store.write(f"{self._folder}/{self._ids_file}", "\n".join(ids.to_pylist()).encode(), durable=True)
        self._store.write(f"{self._folder}/{_META}", meta)
        self._stored = files
        for file in self._store.list(self._folder):
            if file.base_name not in {*files, self._ids_file, _META}:
                self._store.delete(f"{self._folder}/{file.base_name}")

    def search(self, query: str, limit: int) -> dict[str, float]:
        """The BM25 score of the best ids, best first. Ties go by id, so that the order of import decides nothing."""
        wanted = list(dict.fromkeys(word_stems(query)))[:MAX_QUERY_TERMS]
        # Term queries, so that nothing in a post is read as query syntax.
        each = (tantivy.Query.term_query(self._schema, "terms", term, "freq") for term in wanted)
        terms, asked = tantivy.Query.boolean_query([(tantivy.Occur.Should, term) for term in each]), limit + 1
        found = self._searcher.search(terms, asked, count=False).hits
        while len(found) == asked < MOST_TIED and found[-1][0] == found[limit - 1][0]:
            found = self._searcher.search(terms, asked := 4 * asked, count=False).hits
        scores = [(self._searcher.doc(address)["id"][0], score) for score, address in found]
        return dict(sorted(scores, key=lambda pair: (-pair[1], pair[0]))[:limit])

    def fields(self, item_id: str) -> Row:
        query = tantivy.Query.term_query(self._schema, "id", item_id, "basic")
        ((_, address),) = self._searcher.search(query, 1, count=False).hits
        return dict(json.loads(self._searcher.doc(address)["fields"][0]))
