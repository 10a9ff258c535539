"""Which rows are current, said once, in SQL over the parts.

- A key's *latest* outcome decides which commit's rows count, so repeated work doubles nothing.
- A post's plan for a stage lists the keys that it needs under the current settings. A null list withdraws it.
- A row is *current* when its key is an import's, or is in a current plan.
"""

import re
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds

from xpose_ray.workspace.manifest import Manifest
from xpose_ray.workspace.parts import list_parts
from xpose_ray.workspace.schemas import BOOKKEEPING_TABLES, SCHEMAS
from xpose_ray.workspace.store import Store
from xpose_ray.workspace.units import IMPORT_STAGE

MEMORY_LIMIT = "2GB"


def _latest(rows: str, identity: str) -> str:
    return f"{rows} QUALIFY row_number() OVER (PARTITION BY {identity} ORDER BY commit_id DESC) = 1"


def _committed(table: str, outcomes: str) -> str:
    return f"FROM stored_{table} SEMI JOIN {outcomes} USING (key, commit_id)"


# Each view comes after those that it uses.
_VIEWS = {
    "latest_outcomes": _latest("FROM stored_outcomes", "key"),
    "import_outcomes": _latest(f"FROM stored_outcomes WHERE stage = '{IMPORT_STAGE}'", "key"),
    "posts": _committed("posts", "import_outcomes"),
    "latest_plans": _latest("FROM stored_plans", "post_id, stage, basis"),
    "plans": """FROM latest_plans SEMI JOIN bases USING (stage, basis) SEMI JOIN posts USING (post_id, content_id)
        WHERE units IS NOT NULL""",
    "planned": "SELECT post_id, stage, unnest(units) AS key FROM plans",
    "outcomes": f"FROM latest_outcomes WHERE stage = '{IMPORT_STAGE}' OR key IN (SELECT key FROM planned)",
    "replies": f"{_committed('replies', 'import_outcomes')} SEMI JOIN posts USING (post_id)",
    **{name: _committed(name, "import_outcomes") for name in ("recorded_hits", "saved_pages")},
    **{name: _committed(name, "outcomes") for name in ("claims", "hits", "fetches", "excerpts", "topics")},
    **{name: _committed(name, "outcomes") for name in ("visual_hits", "visual_evidence")},
    "x_posts": _latest("FROM stored_x_posts", "post_id"),
    "fact_checks": _latest("FROM stored_fact_checks", "fact_check_url, claim"),
    "fact_check_listings": _latest("FROM stored_fact_check_listings", "publisher, query, language"),
    "search_results": _committed("search_results", "outcomes"),
    # Two URLs can end on one page. The copy that came with images, or from the library, says most.
    "pages": f"""
        FROM stored_pages SEMI JOIN (
            SELECT commit_id, position {_committed("pages", "outcomes")}
            QUALIFY row_number() OVER (
                PARTITION BY page_id ORDER BY imported_from IS NULL, len(images) DESC, key, position) = 1
        ) USING (commit_id, position)""",
    "unfinished_posts": """
        SELECT post_id FROM posts LEFT JOIN plans USING (post_id) WHERE text IS NOT NULL GROUP BY post_id
        HAVING count(stage) < greatest((SELECT count(*) FROM bases), 1)
        UNION SELECT post_id FROM planned ANTI JOIN stored_outcomes USING (key)
        UNION SELECT post_id FROM excerpts ANTI JOIN pages USING (page_id)""",
    # Every encoder's vectors stay, side by side, for as long as their content is in use.
    "all_embeddings": _committed("embeddings", "latest_outcomes"),
    "embeddings": """
        FROM all_embeddings WHERE key IN (SELECT key FROM outcomes) OR content_id IN (
            SELECT unnest(list_append(images, sha256(text))) FROM posts UNION SELECT sha256(text) FROM excerpts
            UNION SELECT image FROM visual_evidence)""",
    "verdicts": _latest(
        f"{_committed('verdicts', 'latest_outcomes')} SEMI JOIN posts USING (post_id, content_id)", "post_id, model"
    ),
    "latest_verdicts": _latest("FROM verdicts", "post_id"),
    "judgements": _committed("judgements", "latest_outcomes"),
    "failures": f"{_committed('failures', 'outcomes')} UNION ALL {_committed('failures', 'latest_verdicts')}",
    **{name: f"FROM stored_{name}" for name in ("reviews", "spending")},
    # Each review states the post's whole standing, so a null verdict takes an earlier one back.
    "latest_reviews": _latest("FROM reviews SEMI JOIN posts USING (post_id, content_id)", "post_id"),
}


def _dataset(store: Store, table: str) -> ds.Dataset:
    paths = [part.path for part in list_parts(store, table)]
    return ds.dataset(paths, schema=SCHEMAS[table], format="parquet", filesystem=store.filesystem)


_VIEWS_BY_KEY = {
    "outcomes": _latest("FROM stored_outcomes SEMI JOIN wanted_keys USING (key)", "key"),
    **{name: _committed(name, "outcomes") for name in SCHEMAS if name not in BOOKKEEPING_TABLES},
}


@contextmanager
def select(
    store: Store, manifest: Manifest, sql: str, keys: Collection[str] | None, tables: Mapping[str, pa.Table]
) -> Iterator[duckdb.DuckDBPyRelation]:
    """Runs SQL in which a table's name stands for its current rows, and `stored_<name>` for all that it ever had.

    With `keys`, the names stand for the latest rows of just those keys, whether planned or not.
    """
    views = _VIEWS if keys is None else _VIEWS_BY_KEY
    # Only what the query mentions is set up, since listing a table on an object store takes time.
    names = set(re.findall(r"\w+", sql))
    for name in reversed(views):
        if name in names:
            names.update(re.findall(r"\w+", views[name]))
    given = {
        "bases": string_table(stage=manifest.bases, basis=manifest.bases.values()),
        "wanted_keys": string_table(key=keys or ()),
        **tables,
    }
    with tempfile.TemporaryDirectory() as spill:
        config = {"temp_directory": spill, "memory_limit": MEMORY_LIMIT, "autoinstall_known_extensions": "false"}
        with duckdb.connect(config={**config}) as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            # Outcomes are written last and listed first, so no outcome is seen without its rows.
            for table in dict.fromkeys([*BOOKKEEPING_TABLES, *SCHEMAS]):
                if f"stored_{table}" in names:
                    connection.register(f"stored_{table}", _dataset(store, table))
            for name in names & given.keys():
                connection.register(name, given[name])
            for name in filter(names.__contains__, views):
                connection.execute(f"CREATE TEMP VIEW {name} AS {views[name]}")
            yield connection.sql(sql)


def string_table(**columns: Collection[str]) -> pa.Table:
    return pa.table({name: pa.array(list(values), pa.string()) for name, values in columns.items()})
