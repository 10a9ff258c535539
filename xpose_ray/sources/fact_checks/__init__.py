"""`import fact-checks`: a set of posts labelled by published fact-checks, as in MR2, section 3.2."""

from xpose_ray.sources.fact_checks.importing import import_fact_checks

__all__ = ["import_fact_checks"]
