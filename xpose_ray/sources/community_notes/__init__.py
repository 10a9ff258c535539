"""`import community-notes`: posts labelled by X's Community Notes, as in X-POSE, section 3."""

from xpose_ray.sources.community_notes.importing import import_community_notes

__all__ = ["import_community_notes"]
