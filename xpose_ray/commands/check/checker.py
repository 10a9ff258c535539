"""What `xpose serve` does to a workspace: it checks batches of posts, corrects posts and adds to the library."""

import asyncio
import mimetypes
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path, PureWindowsPath

from pyarrow import fs

from xpose_ray.commands.check.inputs import NO_POST, Asked, StoredPost, opened
from xpose_ray.commands.check.request import prepare
from xpose_ray.commands.check.results import add_duplicates, as_they_stand, write_results
from xpose_ray.commands.check.run import check
from xpose_ray.common.event_loop import gather
from xpose_ray.common.progress import OnProgress, Progress
from xpose_ray.config.imports import ImportSettings
from xpose_ray.config.loading import Overrides, load_for_workspace
from xpose_ray.errors import InputError, ItemError
from xpose_ray.evidence.stages import open_workspace
from xpose_ray.library.outdated import EVIDENCE, mark, outdated_posts
from xpose_ray.reviewing.review_state import WAIT_FOR_WRITER_S
from xpose_ray.reviewing.service.checks import SentFile, Upload
from xpose_ray.sources.files import File, folded_name, is_url
from xpose_ray.sources.formats import run_import
from xpose_ray.sources.image_store import Downloads, ImageStore, clips_among, decoded, download_images
from xpose_ray.sources.importer import Importer, ImportReport
from xpose_ray.sources.links.posts import Links
from xpose_ray.sources.post_rows import Post
from xpose_ray.text.languages import detect_language
from xpose_ray.training.models import ZERO_SHOT, open_model
from xpose_ray.workspace.current import string_table
from xpose_ray.workspace.keys import digest
from xpose_ray.workspace.schemas import PROVENANCE
from xpose_ray.workspace.temporary import TemporaryFolder
from xpose_ray.workspace.units import Row

MAX_NAME_BYTES = 200

_LOST_IMAGES = "SELECT reason, detail, retryable FROM failures SEMI JOIN own USING (key)"


class WarmChecker:
    def __init__(
        self, location: str | Path, model: str | Path | None, source: str | Path | None, overrides: Overrides
    ) -> None:
        """Refuses wrong settings now, and not at the first request."""
        self._location, self._request = location, (model, source, overrides)
        self._config = config = load_for_workspace(location, source, overrides)
        self.workspace, self._links = open_workspace(location, create=True), Links(config.fetch)
        self._decoding = ThreadPoolExecutor(1)
        if model and model != ZERO_SHOT:
            open_model(self.workspace, model, config)

    def read_rows(self, rows: Sequence[Row]) -> list[Post]:
        """A row with a `link` stands for the post there."""
        written = [{n: row[n] for n in row if n != "link"} | {"text": row["link"] or row["text"]} for row in rows]
        posts = Asked.in_rows(written, self._config.imports.model_copy(update={"columns": {}})).posts
        return [
            replace(post, text=None, link=row["link"]) if row["link"] and post.post_id else post
            for row, post in zip(rows, posts, strict=True)
        ]

    def read_file(self, table: SentFile, photos: Mapping[str, str], reading: Row) -> tuple[list[Post], Upload]:
        """`photos` has a `data:` URL by the name of each file that came with the table."""
        folder = TemporaryFolder("upload")
        file = _saved(table, folder.path)
        try:
            asked = Asked.in_file(file, self._config.imports.model_copy(update=reading))
        except InputError as error:
            raise InputError(str(error).replace(f"{folder.path.as_posix()}/", "")) from error
        write = partial(self._write_table, replace(asked, posts=[], download_folder=folder))
        upload = Upload(file.name, [record.number for record in asked.table.records], asked.notes, write)
        return _with_photos(asked.posts, photos), upload

    def _write_table(self, asked: Asked, out: Path, results: Mapping[int, Row]) -> None:
        table, posts = asked.table, list(results.values())
        add_duplicates(self.workspace.reopened(), posts)
        if len(posts) < len(table.records):
            # Without a header's place, the results go on a new sheet. A copy of a workbook would have every row.
            records = [table.records[place] for place in results]
            table = replace(table, records=records, layout=replace(table.layout, header=None))
        write_results(out, replace(asked, table=table), posts)

    def correct(self, post_id: str, text: str, posted_at: datetime | None) -> Post:
        """The post stays out of date until it has been checked again."""
        workspace = open_workspace(self._location)
        workspace.wait_s = WAIT_FOR_WRITER_S
        with workspace.writing() as run_id:
            if not (stored := workspace.current("posts", about={"post_id": [post_id]}).to_pylist()):
                raise InputError("The post has been removed.")
            (post,) = stored
            if not (text or post["images"]):
                raise InputError("A post without a photo needs a text.")
            row = {name: value for name, value in post.items() if name not in PROVENANCE} | {"posted_at": posted_at}
            # A form changes line breaks and trims spaces, which must not cost the post its review.
            if text != re.sub("\r\n?", "\n", before := post["text"] or "").strip():
                row |= {"text": text, "content_id": digest(text, post["images"])}
                if post["language"] == detect_language(before):
                    row["language"] = detect_language(text)
            own = {"key": [post["key"]]}
            lost = workspace.query(_LOST_IMAGES, about=own, own=string_table(**own)).to_pylist()
            importer = Importer(workspace, run_id)
            importer.add("posts", post_id, [ItemError(**failure) for failure in lost], posts=[row])
            mark(workspace, run_id, [post_id], EVIDENCE)
            importer.flush()
        return StoredPost(post_id, None)

    def add(self, kind: str, addresses: Sequence[str], files: Sequence[SentFile], reading: Row) -> ImportReport:
        """Imports pages or fact-checks. Images among the files are there for the others to name."""
        with TemporaryFolder("upload") as folder:
            names = [_saved(file, folder).name for file in files]
            documents = [name for name in names if not (mimetypes.guess_type(name)[0] or "").startswith("image/")]
            # With the folder as their root, the files can name nothing outside it.
            upload = File(fs.SubTreeFileSystem(folder.as_posix(), fs.LocalFileSystem()), "/")
            config = self._config.model_copy(update={"imports": ImportSettings(**reading)})
            return run_import(kind, [*addresses, *(upload / n for n in documents or names)], self._location, config)

    def outdated_posts(self) -> list[Post]:
        return [StoredPost(post_id, None) for post_id in outdated_posts(self.workspace)]

    def as_they_stand(self, checked: Sequence[Row]) -> list[Row]:
        return as_they_stand(self.workspace.reopened(), checked, self._config)

    def missing(self, post_ids: Sequence[str]) -> set[str]:
        stored = self.workspace.versions("posts", "post_id", post_ids)
        return set(post_ids) - {NO_POST, *(post["post_id"] for post in stored)}

    def require_setup(self) -> None:
        prepare(self._location, lambda _: self._asked(()), *self._request)

    async def download(self, posts: Sequence[Post], folder: Path) -> tuple[list[Post], Downloads]:
        """The posts with their links opened, and their images. A clip is decoded here, so that it holds up no check."""
        read = await gather(opened(self._links, post, folder) for post in posts)
        downloads = {url: file for _, own in read for url, file in own.items()}
        if urls := [source for post in posts for source in post.image_sources if is_url(source)]:
            new = await asyncio.to_thread(ImageStore(self.workspace, File.existing(folder)).unknown, urls)
            downloads |= await download_images(new, folder, self._config.fetch.allow_private_addresses)
        posts = [post for post, _ in read]
        sources = (source for post in posts for source in post.image_sources)
        for source, clip in await asyncio.to_thread(clips_among, sources, downloads):
            downloads[source] = await asyncio.wrap_future(self._decoding.submit(decoded, clip))
        return posts, downloads

    def check(self, posts: Sequence[Post], downloads: Downloads, on_progress: OnProgress) -> list[Row]:
        asked = replace(self._asked(posts), downloads=downloads)
        workspace, asked, model, settings = prepare(self._location, lambda _: asked, *self._request)
        workspace.wait_s = WAIT_FOR_WRITER_S
        return check(workspace, asked, model, settings, Progress(True, on_progress)).posts

    def _asked(self, posts: Sequence[Post]) -> Asked:
        nothing = Asked.alone("-", (), None, self._config.imports)
        return replace(nothing, posts=list(posts), origin="serve", reads_files=False)


def _saved(sent: SentFile, folder: Path) -> Path:
    """Under its own name, which messages and stored sources show, as far as a file can have that."""
    name, data = sent
    name = PureWindowsPath(name).name.encode(errors="replace")[-MAX_NAME_BYTES:].decode(errors="ignore")
    (file := folder / (re.sub(r'[\x00-\x1f<>:"|?*]', "_", name).lstrip(".") or "upload")).write_bytes(data)
    return file


def _with_photos(posts: Sequence[Post], photos: Mapping[str, str]) -> list[Post]:
    """A path stands for the photo of its file name, unless another path has that name too.

    A reader may have looked for an image on this machine, so no more of a path than that name is passed on.
    """
    sources = {source for post in posts for source in post.image_sources}
    names = {s: PureWindowsPath(s).name for s in sources if not (is_url(s) or s.startswith("data:"))}
    uses, picked = Counter(names.values()), {folded_name(name): photo for name, photo in photos.items()}
    given = {
        path: photos.get(name) or picked.get(folded_name(name), name) if uses[name] == 1 else name
        for path, name in names.items()
    }
    return [
        replace(post, image_sources=[given.get(source, source) for source in post.image_sources], exported_images={})
        for post in posts
    ]
