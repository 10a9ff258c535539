"""A copy of the current rows, arranged so that a page needs a few short scans and no join over a whole table."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from xpose_ray.assessing.facts import FACTS
from xpose_ray.assessing.problems import PROBLEMS
from xpose_ray.errors import SetupError
from xpose_ray.evidence.stages import FOLDER, STAGES
from xpose_ray.evidence.texts import FOUND_IMAGES
from xpose_ray.library.photo_groups import post_groups
from xpose_ray.reviewing.choices import Choices
from xpose_ray.reviewing.sources import Credibility
from xpose_ray.reviewing.wording import scorer
from xpose_ray.workspace import Workspace
from xpose_ray.workspace.current import MEMORY_LIMIT, string_table
from xpose_ray.workspace.labels import RISK_OF_VERDICT
from xpose_ray.workspace.schemas import PROVENANCE
from xpose_ray.workspace.temporary import TemporaryFolder
from xpose_ray.workspace.units import IMPORT_STAGE, Row
from xpose_ray.workspace.workspace import MANIFEST

# A search and the searched text both lose their case, accents, apostrophes and thousands separators.
FOLDED = r"regexp_replace(lower(strip_accents({})), '[''‘’ʼ]|[,.\xa0\x{{202f}}](\d\d\d)', '\1', 'g')"
_SITE_OR_FILE = r"regexp_extract(source, '://[^/]+|[^/\\]*$')"

# The templates of the stages that have a part of the post's page, each with the tables that it shows.
PAGE_PARTS = {
    f"{name}/page.html": list(stage.tables) for name, stage in STAGES.items() if (FOLDER / name / "page.html").exists()
}

# Most views are made from these, so each is worked out once, with the columns that are needed, and put in its place.
_SHARED_VIEWS = {
    "latest_outcomes": "key, commit_id, stage, item_id, status, reason",
    "posts": "* EXCLUDE (key, recipe, run_id, commit_id, position)",
    "plans": "post_id, stage, units",
    "outcomes": "*",
    "hits": "* EXCLUDE (key, recipe, run_id, commit_id, position, snippet)",
    "fetches": "url, final_url, page_id",
    "pages": "* EXCLUDE (key, recipe, run_id, text, images, image_sources, image_hashes)",
    "excerpts": "post_id, page_id, route, kind, text, spans",
}

_TABLES = {
    "posts": """SELECT post_id, content_id, text, images, image_hashes, posted_at, language, label, extra,
        image_sources, link, post_id IN (FROM unfinished_posts) AS unfinished,
        post_id IN (SELECT post_id FROM outdated_posts) AS is_outdated FROM posts""",
    **{
        name: f"SELECT * EXCLUDE ({', '.join(PROVENANCE)}) FROM {name}" for part in PAGE_PARTS.values() for name in part
    },
    "image_texts": """SELECT post_id, read.text, all_text, list_position(images, image) AS place
        FROM image_texts AS read JOIN posts USING (post_id)""",
    # Release 0.1.0 stored a probability even for a post that had no evidence.
    "verdicts": """SELECT post_id, calibrated, verdict, reason, model, excerpts,
        if(reason = 'no_evidence', [], probabilities) AS probabilities,
        if(reason = 'no_evidence', NULL, probability) AS probability FROM {}""",
    "hits": """
        SELECT post_id, route, rank, query, url, final_url, title, image, regions, coalesce(page_id, fetched) AS page_id
        FROM hits LEFT JOIN (SELECT url, min(final_url) AS final_url, min(page_id) AS fetched FROM fetches GROUP BY url)
        USING (url)""",
    "quotes": """
        SELECT post_id, page_id, route, excerpts.kind, excerpts.text, spans, coalesce(url, imported_from) AS source,
            title, pages.kind AS page_kind, published_at, modified_at, is_fact_check, commit_id, position
        FROM excerpts LEFT JOIN pages USING (page_id) WHERE excerpts.text IS NOT NULL""",
    "stances": "SELECT post_id, page_id, text, stance, post_says, quote_says FROM stances",
    "findings": "SELECT post_id, finding, reason, confidence, photo FROM findings",
    "appearances": """
        SELECT post_id, page_id, query AS post_image, image, regions, coalesce(pages.url, imported_from) AS source,
            pages.title, pages.published_at FROM hits JOIN pages USING (page_id) WHERE regions IS NOT NULL""",
    "found_images": FOUND_IMAGES,
    "facts": FACTS,
    "failures": "SELECT key, stage, item_id, reason, detail, retryable FROM failures",
    "problems": f"""FROM ({PROBLEMS}) UNION ALL
        SELECT item_id, stage, reason, count(*), item_id, bool_or(retryable), NULL FROM snapshot.failures
        WHERE stage = '{IMPORT_STAGE}' GROUP BY item_id, stage, reason""",
    "drops": f"""
        SELECT post_id, stage, item_id, status, reason, detail FROM planned
        JOIN (SELECT key, item_id, status, reason FROM outcomes WHERE status != 'ok') USING (key)
        LEFT JOIN (SELECT key, min(detail) AS detail FROM snapshot.failures GROUP BY key) USING (key)
        UNION ALL
        SELECT item_id, stage, NULL, 'failed', reason, detail FROM snapshot.failures WHERE stage = '{IMPORT_STAGE}'""",
    "tally": "SELECT stage, histogram(status) AS statuses, histogram(reason) AS reasons FROM outcomes GROUP BY ALL",
    "spending": """SELECT provider, sum(calls)::BIGINT AS calls, sum(micro_usd) / 1e6 AS usd FROM spending
        GROUP BY provider""",
    "library_count": """SELECT (SELECT count(*) FROM library_pages) AS pages,
        (SELECT count(*) FROM fact_checks) AS fact_checks""",
    "page_count": "SELECT count(*) AS pages FROM pages",
}

_RISK_OF_VERDICT = " ".join(f"WHEN '{verdict}' THEN {risk}" for verdict, risk in RISK_OF_VERDICT.items())
# An unsure post is as likely to mislead as not. Where risk is equal, facts and then news go first.
_QUEUE = f"""
    CREATE TABLE queue AS
    SELECT row_number() OVER (
            ORDER BY verdict IS NULL, coalesce(probability, CASE verdict {_RISK_OF_VERDICT} ELSE 0.5 END) DESC,
                finding IS DISTINCT FROM 'refuted', fact_kinds IS NULL, posted_at DESC, post_id
        ) AS rank,
        post_id, content_id, story, left(text, 400) AS text, images[1] AS image, posted_at, posted_at::DATE AS day,
        language, unfinished, is_outdated, verdict, probability, calibrated, reason, model,
        coalesce(sources, 0) AS sources, finding, fact_kinds, posted_at::DATE - image_seen_at::DATE AS image_age_days,
        {FOLDED.format("concat_ws(' ', post_id, text, claim, ocr_text, in_images, quoted, checked, cited)")} AS words
    FROM posts JOIN stories USING (post_id) LEFT JOIN verdicts USING (post_id)
    LEFT JOIN (SELECT post_id, min(claim) AS claim, min(ocr_text) AS ocr_text FROM claims GROUP BY ALL) USING (post_id)
    LEFT JOIN (SELECT post_id, string_agg(text, ' ' ORDER BY place) AS in_images FROM image_texts GROUP BY ALL)
    USING (post_id)
    LEFT JOIN (SELECT post_id, finding FROM findings) USING (post_id)
    LEFT JOIN (
        SELECT post_id, count(DISTINCT page_id) AS sources,
            string_agg(concat_ws(' ', title, text, {_SITE_OR_FILE}), ' ') AS quoted
        FROM quotes GROUP BY ALL) USING (post_id)
    LEFT JOIN (
        SELECT post_id, list_sort(list(DISTINCT kind)) AS fact_kinds,
            string_agg(claim, ' ') FILTER (kind = 'matched') AS checked,
            string_agg(concat_ws(' ', publisher, {_SITE_OR_FILE}), ' ') AS cited,
            min(published_at) FILTER (kind = 'earlier_image') AS image_seen_at
        FROM facts GROUP BY ALL) USING (post_id)
    ORDER BY rank"""


def fingerprint(workspace: Workspace) -> object:
    """Changes whenever a snapshot would. Every commit ends with a part in one of these tables."""
    store = workspace.store
    parts = [part.path for table in ("outcomes", "plans", "spending", "outdated_posts") for part in store.list(table)]
    return store.read(MANIFEST), parts


class Snapshot:
    """Lies in a temporary file, which goes when the last request that uses it has ended."""

    def __init__(self, workspace: Workspace, model: str | None, earlier: "Snapshot | None" = None) -> None:
        self.fingerprint = fingerprint(workspace)
        self.taken_at = datetime.now(UTC)
        workspace = workspace.reopened()
        self.manifest = workspace.manifest
        self.credibility = Credibility(workspace)

        self._folder = TemporaryFolder("review")
        file = Path(self._folder.path, "snapshot.duckdb")
        workspace.query(_copying_script(file, model), chosen=string_table(model=[model or ""]))
        self._connection = duckdb.connect(
            file, config={"memory_limit": MEMORY_LIMIT, "autoinstall_known_extensions": "false"}
        )
        self._connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
        self._contents: Row = self.one("SELECT count(*), bit_xor(hash(post_id, content_id, image_hashes)) FROM posts")
        self._stories: pa.Table = (
            earlier._stories if earlier and earlier._contents == self._contents else self._group_duplicates(workspace)
        )
        self._connection.register("stories", self._stories)
        self._connection.execute(_QUEUE)
        ranked = self.table("SELECT post_id, min(rank) OVER (PARTITION BY story) AS story FROM queue ORDER BY rank")
        self.ids, self.story_numbers = ranked["post_id"], ranked["story"].to_numpy()
        """Both in order of rank. Near duplicates share a number, which is no more than the number of posts."""

        self.models = list(filter(scorer, self._values("SELECT DISTINCT model FROM verdicts ORDER BY ALL")))
        self.failures = self._values("SELECT DISTINCT reason FROM problems SEMI JOIN posts USING (post_id) ORDER BY 1")
        self.verdict_names = self._values("SELECT DISTINCT verdict FROM verdicts ORDER BY ALL")
        self.library = self.one("FROM library_count")
        self.outdated_posts: int = self.one("SELECT count(*) AS posts FROM posts WHERE is_outdated")["posts"]
        self.has_findings = bool(self._values("SELECT finding FROM findings LIMIT 1"))
        self.languages = self._values("SELECT DISTINCT language FROM posts WHERE language IS NOT NULL ORDER BY ALL")
        scored = self._values("SELECT DISTINCT unnest(probabilities).label FROM verdicts")
        self.choices = Choices(self.manifest, {*self.verdict_names, *scored})

    def table(self, sql: str, **values: Any) -> pa.Table:
        """An Arrow table among the `values` is a table of that name; any other is the parameter `$name`."""
        with self._connection.cursor() as cursor:
            for name in [name for name, value in values.items() if isinstance(value, pa.Table)]:
                cursor.register(name, values.pop(name))
            return cursor.sql(sql, params=values or None).to_arrow_table()

    def rows(self, sql: str, **values: Any) -> list[Row]:
        return list(self.table(sql, **values).to_pylist())

    def one(self, sql: str, **values: Any) -> Row:
        """The first row, or an empty one."""
        return next(iter(self.rows(sql, **values)), {})

    def _values(self, sql: str) -> list[str]:
        return [value for (value,) in self._connection.execute(sql).fetchall()]

    def _group_duplicates(self, workspace: Workspace) -> pa.Table:
        """Each post's `story`: the least id among its near duplicates, so that a link to it outlasts a snapshot."""
        posts = self.table("SELECT post_id, text, images, image_hashes FROM posts")
        groups = pa.table({"post_id": posts["post_id"], "number": post_groups(workspace, posts)})
        return self.table("SELECT post_id, min(post_id) OVER (PARTITION BY number) AS story FROM groups", groups=groups)


def require_verdicts_of(workspace: Workspace, model: str) -> None:
    models = workspace.query("SELECT DISTINCT model FROM stored_verdicts ORDER BY ALL")["model"].to_pylist()
    if model not in models:
        known = f"There are verdicts of: {', '.join(models)}." if models else "`xpose check` writes verdicts."
        raise SetupError(f"{workspace.location} has no verdicts of a model {model!r}. {known}")


def _copying_script(file: Path, model: str | None) -> str:
    """One script, so that every table is read from the same listing of the parts."""
    quoted = str(file).replace("'", "''")
    # A script that failed, as when a build merged a part away, has left its database attached to this process.
    steps = ["DETACH DATABASE IF EXISTS snapshot"]
    steps += [f"ATTACH '{quoted}' AS snapshot", "SET preserve_insertion_order = false"]
    for view, columns in _SHARED_VIEWS.items():
        steps.append(f"CREATE TEMP TABLE copied_{view} AS SELECT {columns} FROM {view}")
        steps.append(f"CREATE OR REPLACE TEMP VIEW {view} AS FROM copied_{view}")
    verdicts = "verdicts SEMI JOIN chosen USING (model)" if model else "latest_verdicts"
    tables = _TABLES | {"verdicts": _TABLES["verdicts"].format(verdicts)}
    steps += [f"CREATE OR REPLACE TABLE snapshot.{name} AS {query}" for name, query in tables.items()]
    return ";\n".join([*steps, "DETACH snapshot", "SELECT 1"])
