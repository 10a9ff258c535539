"""How users' files are read. A workspace does not remember these."""

from pydantic import Field

from xpose_ray.settings import Section, Several


class ImportSettings(Section):
    columns: dict[str, str] = Field(default_factory=dict)
    """The file's name for any of our columns, as in `imports.columns.text=body`."""
    encoding: str | None = None
    """A text file's encoding; null detects it."""
    sheet: str | None = None
    """The sheet of a workbook; null means the one that has the needed columns."""
    day_first: bool | None = None
    """Whether 01/02/2024 is in February; null tells from the other dates, or stops."""
    misleading: Several[str] | None = None
    """The labels that mean "misleading"; null goes by well-known names such as `fake`."""
    replace: bool = False
    """Whether a post may replace a different one that has its id and came from another file."""
