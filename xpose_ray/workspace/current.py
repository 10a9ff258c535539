"""Which rows are current, said once, in SQL over the parts.

- A key's *latest* outcome decides which commit's rows count, so repeated work doubles nothing.
- A post's plan for a stage lists the keys that it needs under the current settings. A null list withdraws it.
- A row is *current* when its key is an import's, or is in a current plan.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache

import duckdb
import pyarrow as pa

from xpose_ray.workspace import newest
from xpose_ray.workspace.manifest import Manifest
from xpose_ray.workspace.schemas import BOOKKEEPING_TABLES, Table
from xpose_ray.workspace.temporary import TemporaryFolder
from xpose_ray.workspace.units import IMPORT_STAGE

MEMORY_LIMIT = "2GB"

_IMPORTED = f"stage = '{IMPORT_STAGE}'"


def _latest(rows: str, identity: str) -> str:
    return f"{rows} QUALIFY row_number() OVER (PARTITION BY {identity} ORDER BY commit_id DESC) = 1"


def committed(table: str, outcomes: str) -> str:
    return f"FROM stored_{table} SEMI JOIN {outcomes} USING (key, commit_id)"


def _best_pages(outcomes: str, condition: str = "true") -> str:
    """Two URLs can end on one page. The copy that came with images, or from the library, says most."""
    return f"""
        FROM stored_pages SEMI JOIN (
            SELECT commit_id, position {committed("pages", outcomes)} WHERE {condition}
            QUALIFY row_number() OVER (
                PARTITION BY page_id ORDER BY imported_from IS NULL, len(images) DESC, key, position) = 1
        ) USING (commit_id, position)"""


# A table that is not here has the rows of the current outcomes, unless it brings views of its own.
_VIEWS = {
    "latest_outcomes": _latest("FROM stored_outcomes", "key"),
    "import_outcomes": _latest(f"FROM stored_outcomes WHERE {_IMPORTED}", "key"),
    "posts": committed("posts", "import_outcomes"),
    "latest_plans": _latest("FROM stored_plans", "post_id, stage, basis"),
    "plans": """FROM latest_plans SEMI JOIN plan_digests USING (stage, basis)
        SEMI JOIN posts USING (post_id, content_id) WHERE units IS NOT NULL""",
    "planned": "SELECT post_id, stage, unnest(units) AS key FROM plans",
    "outcomes": f"FROM latest_outcomes WHERE {_IMPORTED} OR key IN (SELECT key FROM planned)",
    "replies": f"{committed('replies', 'import_outcomes')} SEMI JOIN posts USING (post_id)",
    **{name: committed(name, "import_outcomes") for name in ("recorded_hits", "saved_pages")},
    "x_posts": _latest("FROM stored_x_posts", "post_id"),
    "fact_checks": newest.FACT_CHECKS,
    "fact_check_listings": _latest("FROM stored_fact_check_listings", "publisher, query, language"),
    "pages": _best_pages("outcomes"),
    "page_imports": _latest(f"FROM stored_outcomes SEMI JOIN stored_pages USING (key) WHERE {_IMPORTED}", "key"),
    "library_pages": _best_pages("page_imports", "imported_from IS NOT NULL"),
    "replaced_pages": newest.REPLACED_PAGES,
    "unfinished_posts": """
        SELECT post_id FROM posts LEFT JOIN plans USING (post_id) WHERE text IS NOT NULL GROUP BY post_id
        HAVING count(stage) < greatest((SELECT count(*) FROM plan_digests), 1)
        UNION SELECT post_id FROM planned ANTI JOIN stored_outcomes USING (key)
        UNION SELECT post_id FROM excerpts ANTI JOIN pages USING (page_id)""",
    "given_verdicts": _latest(
        f"{committed('verdicts', 'latest_outcomes')} SEMI JOIN posts USING (post_id, content_id)", "post_id, model"
    ),
    "verdicts": "FROM given_verdicts",
    "latest_verdicts": _latest("FROM verdicts", "post_id"),
    "failures": f"{committed('failures', 'outcomes')} UNION ALL {committed('failures', 'latest_verdicts')}",
    **{name: f"FROM stored_{name}" for name in ("reviews", "spending", "timings")},
    "outdated_posts": f"""FROM ({_latest("FROM stored_outdated_posts", "post_id")})
        SEMI JOIN posts USING (post_id) WHERE needs IS NOT NULL""",
    # Each review states the post's whole standing, so a null verdict takes an earlier one back.
    "latest_reviews": _latest("FROM reviews SEMI JOIN posts USING (post_id, content_id)", "post_id"),
}


@contextmanager
def select(
    manifest: Manifest,
    known: Mapping[str, Table],
    sql: str,
    read: Callable[[list[str], bool], Mapping[str, object]],
    tables: Mapping[str, pa.Table],
) -> Iterator[duckdb.DuckDBPyRelation]:
    """Runs SQL in which a table's name stands for its current rows, and `stored_<name>` for all that it ever had.

    `read` gives the stored rows of some tables, and is told if any `text` is needed.
    """
    views = {name: committed(name, "outcomes") for name in known} | _VIEWS
    views |= {name: view for table in known.values() for name, view in table.views.items()}
    # Only what the query mentions is set up, since listing a table on an object store takes time.
    names = _mentioned(sql, views, {})
    # Outcomes are written last and listed first, so no outcome is seen without its rows.
    needed = [table for table in dict.fromkeys([*BOOKKEEPING_TABLES, *known]) if f"stored_{table}" in names]
    given = {
        "plan_digests": string_table(stage=manifest.plan_digests, basis=manifest.plan_digests.values()),
        **{f"stored_{table}": rows for table, rows in read(needed, "text" in names).items()},
        **tables,
    }
    # A cursor has views and registered tables of its own.
    with _database(os.getpid())[0].cursor() as connection:
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        for name in names.keys() & given.keys():
            connection.register(name, given[name])
        yield connection.sql(_with_views(sql, {name: views[name] for name in names if name in views}))


def _mentioned(sql: str, views: Mapping[str, str], found: dict[str, None]) -> dict[str, None]:
    """The words of the SQL and of the views that it uses. Each view comes after those that it uses itself."""
    for name in dict.fromkeys(re.findall(r"\w+", sql)):
        if name not in found:
            found[name] = None
            _mentioned(views.get(name, ""), views, found)
            found[name] = found.pop(name)
    return found


def _with_views(sql: str, views: Mapping[str, str]) -> str:
    """One statement takes them in a WITH clause, which is planned once. A script of several needs real views."""
    if ";" in sql or not views:
        return "".join(f"CREATE TEMP VIEW {name} AS {view};\n" for name, view in views.items()) + sql
    clause = ", ".join(f"{name} AS NOT MATERIALIZED ({view})" for name, view in views.items())
    rest = sql.lstrip()
    return f"WITH {clause}, {rest.removeprefix('WITH ')}" if rest.startswith("WITH ") else f"WITH {clause} {rest}"


@cache
def _database(process: int) -> tuple[duckdb.DuckDBPyConnection, object]:
    """One for each process, with the folder that it spills to. Making one takes longer than most queries."""
    spill = TemporaryFolder("spill")
    config = {"temp_directory": str(spill.path), "memory_limit": MEMORY_LIMIT, "autoinstall_known_extensions": "false"}
    return duckdb.connect(config={**config}), spill


def string_table(**columns: Collection[str]) -> pa.Table:
    return pa.table({name: pa.array(list(values), pa.string()) for name, values in columns.items()})
