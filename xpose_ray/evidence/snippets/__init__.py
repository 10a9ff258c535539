"""A hit whose page could not be had keeps its title and snippet as a page."""

from xpose_ray.evidence.declaration import Declaration

STAGE = Declaration(title="Search snippets", finds_evidence=True)
