"""Downloads each hit's page, or reads its saved copy, and extracts the article."""

from xpose_ray.evidence.declaration import Declaration
from xpose_ray.web.settings import CredibilitySettings, FetchSettings
from xpose_ray.workspace.schemas import INTEGER, TIME, Table, texts

STAGE = Declaration(
    title="Download",
    finds_evidence=True,
    settings={"fetch": FetchSettings, "credibility": CredibilitySettings},
    tables={
        "fetches": Table(
            "A URL downloaded, or its saved page read",
            texts("url", "final_url") | {"status": INTEGER, "fetched_at": TIME} | texts("page_id", "html", "charset"),
            {"html": "a blob"},
            found_by=("url", "page_id", "recipe"),
        )
    },
)
