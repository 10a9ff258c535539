"""`import fact-check-set`: a set of posts labelled by published fact-checks, as in MR2, section 3.2."""

from xpose_ray.sources.fact_check_set.importing import import_fact_check_set

__all__ = ["import_fact_check_set"]
