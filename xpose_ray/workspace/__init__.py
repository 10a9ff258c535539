"""A folder or object-store prefix of Parquet tables, in which work is keyed by content."""

from xpose_ray.workspace.workspace import Workspace

__all__ = ["Workspace"]
