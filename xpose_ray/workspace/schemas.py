"""The Arrow schema of every table. A later release may add tables and nullable columns, and nothing else."""

import pyarrow as pa

TEXT = pa.string()
TEXTS = pa.list_(TEXT)
TIME = pa.timestamp("us", tz="UTC")
SPANS = pa.list_(pa.struct([("start", pa.int32()), ("end", pa.int32())]))

# A row counts once an outcome with the same key and commit_id exists; position orders a commit's rows.
_PROVENANCE = {"key": TEXT, "recipe": TEXT, "run_id": TEXT, "commit_id": TEXT, "position": pa.int32()}
_HIT = {
    "post_id": TEXT,
    "route": TEXT,
    "query": TEXT,
    "rank": pa.int32(),
    "url": TEXT,
    "title": TEXT,
    "snippet": TEXT,
    "image_url": TEXT,
    "image": TEXT,
}
_VISUAL_HIT = {
    "post_id": TEXT,
    "rank": pa.int32(),
    "url": TEXT,
    "title": TEXT,
    "image_url": TEXT,
    "image": TEXT,
    "page_id": TEXT,
    "published_at": TIME,
}


def _table(**columns: pa.DataType) -> pa.Schema:
    return pa.schema({**columns, **_PROVENANCE})


SCHEMAS: dict[str, pa.Schema] = {
    "posts": _table(
        post_id=TEXT,
        source_id=TEXT,
        text=TEXT,
        images=TEXTS,
        image_sources=TEXTS,
        image_hashes=TEXTS,
        posted_at=TIME,
        language=TEXT,
        label=TEXT,
        split=TEXT,
        helpfulness=pa.float64(),
        group_id=TEXT,
        evidence_imported=pa.bool_(),
        extra=TEXT,
        imported_from=TEXT,
        content_id=TEXT,
    ),
    "replies": _table(
        post_id=TEXT,
        reply_id=TEXT,
        parent_id=TEXT,
        missing_parent_id=TEXT,
        depth=pa.int32(),
        user_id=TEXT,
        text=TEXT,
        posted_at=TIME,
        extra=TEXT,
        imported_from=TEXT,
    ),
    "recorded_hits": _table(**_HIT),
    "saved_pages": _table(url=TEXT, html=TEXT),
    "x_posts": _table(
        post_id=TEXT, status=TEXT, text=TEXT, language=TEXT, posted_at=TIME, photo_urls=TEXTS, looked_up_at=TIME
    ),
    "fact_checks": _table(
        fact_check_url=TEXT,
        claim=TEXT,
        rating=TEXT,
        title=TEXT,
        publisher=TEXT,
        claimant=TEXT,
        claimed_at=TIME,
        reviewed_at=TIME,
        review_language=TEXT,
    ),
    "fact_check_listings": _table(
        publisher=TEXT, query=TEXT, language=TEXT, pages=pa.int32(), next_page_token=TEXT, listed_at=TIME
    ),
    "topics": _table(post_id=TEXT, topic=TEXT, code=TEXT),
    "claims": _table(
        post_id=TEXT,
        claim=TEXT,
        entities=TEXTS,
        image_description=TEXT,
        ocr_text=TEXT,
        who=TEXT,
        what=TEXT,
        when=TEXT,
        where=TEXT,
        why=TEXT,
        queries=TEXTS,
    ),
    "search_results": _table(
        provider=TEXT,
        query=TEXT,
        rank=pa.int32(),
        url=TEXT,
        title=TEXT,
        snippet=TEXT,
        image_url=TEXT,
        published_at=TIME,
        fact_check_rating=TEXT,
    ),
    "hits": _table(**_HIT, provider=TEXT, page_id=TEXT, published_at=TIME, fact_check_rating=TEXT),
    "fetches": _table(
        url=TEXT, final_url=TEXT, status=pa.int32(), fetched_at=TIME, page_id=TEXT, html=TEXT, charset=TEXT
    ),
    "pages": _table(
        page_id=TEXT,
        url=TEXT,
        kind=TEXT,
        title=TEXT,
        text=TEXT,
        images=TEXTS,
        image_sources=TEXTS,
        image_hashes=TEXTS,
        published_at=TIME,
        modified_at=TIME,
        date_source=TEXT,
        is_fact_check=pa.bool_(),
        imported_from=TEXT,
    ),
    "excerpts": _table(post_id=TEXT, page_id=TEXT, route=TEXT, kind=TEXT, text=TEXT, spans=SPANS),
    "visual_hits": _table(**_VISUAL_HIT, provider=TEXT, query=TEXT),
    "visual_evidence": _table(**_VISUAL_HIT, final_image_url=TEXT, is_fact_check=pa.bool_()),
    "embeddings": _table(
        content_id=TEXT, modality=TEXT, encoder=TEXT, unit_length=pa.bool_(), vector=pa.list_(pa.float32())
    ),
    "judgements": _table(post_id=TEXT, probability=pa.float64(), influences=pa.list_(pa.float64()), reasoning=TEXT),
    "verdicts": _table(
        post_id=TEXT,
        content_id=TEXT,
        probabilities=pa.list_(pa.struct([("label", TEXT), ("probability", pa.float64())])),
        probability=pa.float64(),
        calibrated=pa.bool_(),
        verdict=TEXT,
        reason=TEXT,
        model=TEXT,
        excerpts=pa.list_(pa.struct([("page_id", TEXT), ("route", TEXT), ("text", TEXT), ("influence", pa.float64())])),
    ),
    "reviews": _table(
        post_id=TEXT, content_id=TEXT, verdict=TEXT, note=TEXT, reviewed_at=TIME, model=TEXT, model_verdict=TEXT
    ),
    "spending": _table(provider=TEXT, calls=pa.int64(), micro_usd=pa.int64(), spent_at=TIME),
    "failures": _table(stage=TEXT, item_id=TEXT, reason=TEXT, detail=TEXT, retryable=pa.bool_()),
    "outcomes": _table(stage=TEXT, item_id=TEXT, status=TEXT, reason=TEXT, retryable=pa.bool_(), fingerprint=TEXT),
    "timings": _table(
        stage=TEXT,
        units=pa.int64(),
        workers=pa.int32(),
        **dict.fromkeys(("planning_s", "starting_s", "busy_s", "saving_s", "waiting_s"), pa.float64()),
    ),
    "plans": pa.schema(
        {"post_id": TEXT, "content_id": TEXT, "stage": TEXT, "basis": TEXT, "units": TEXTS, "commit_id": TEXT}
    ),
}

PAGES_WITHOUT_TEXT = pa.schema([field for field in SCHEMAS["pages"] if field.name != "text"])
BOOKKEEPING_TABLES = ("outcomes", "plans", "timings")
