"""Reads the low-credibility domains out of a list in one of the published layouts."""

import json
import re

from xpose_ray.errors import InputError
from xpose_ray.evidence.credibility import host_and_path
from xpose_ray.sources.cells import as_text, filled
from xpose_ray.sources.files import File
from xpose_ray.sources.settings import ImportSettings
from xpose_ray.sources.tables import Columns, Record, read_table

COLUMNS = Columns(
    {
        "domain": ("domain", "source", "url", "site"),
        "rating": ("mbfc_credibility_rating", "credibility_rating", "credibility", "rating"),
        "score": ("credibility_score",),
    },
    required=("domain",),
)
# CRED-1 scores its `reliable` sites from 0.67, and every other category below 0.49.
LOW_SCORE_BELOW = 0.5


def read_low_credibility(file: File) -> list[str]:
    """Sorted domains, some with a path."""
    if file.suffix == ".json":
        entries = _read_json(file)
    elif file.suffix == ".txt":
        entries = [line.partition("#")[0] for line in file.read_text().splitlines()]
    else:
        records = read_table(file, COLUMNS, ImportSettings())
        rated = any(record.found.keys() - {"domain"} for record in records)
        if not rated and (others := {name for record in records for name in record.others}):
            raise InputError(
                f"{file.name} has no ratings, but has the columns {', '.join(sorted(others))}. Give it a filled "
                "mbfc_credibility_rating or credibility_score column, or keep only the low-credibility domains."
            )
        entries = [as_text(record.fields.get("domain")) for record in records if not rated or _is_low(record)]
    sites = {host + path for host, path in map(host_and_path, entries) if "." in host}
    if not sites:
        raise InputError(f"{file.name} names no low-credibility domain.")
    return sorted(sites)


def _read_json(file: File) -> list[str]:
    try:
        entries = json.loads(file.read())
    except ValueError as error:
        raise InputError(f"{file.name} is not valid JSON: {error}") from error
    if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
        raise InputError(f'{file.name} must be a list of domains, such as ["a.example", "b.example/blog"].')
    return entries


def _is_low(record: Record) -> bool:
    if filled(record, "score") is None:
        return bool(re.search(r"\blow\b", as_text(record.fields.get("rating")), re.IGNORECASE))
    score = as_text(record.fields["score"]).replace(",", ".")
    if not re.fullmatch(r"\d*\.?\d+(e[+-]?\d+)?", score, re.IGNORECASE) or float(score) > 1:
        raise InputError(f"{record.where}: the credibility score {record.fields['score']!r} is not between 0 and 1.")
    return float(score) < LOW_SCORE_BELOW
