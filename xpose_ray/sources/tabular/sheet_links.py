"""In a column of images or addresses, a cell that says "View photo" stands for the target of its link."""

import html
import re
import zipfile
from urllib.parse import unquote

from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils.cell import coordinate_to_tuple

from xpose_ray.sources.tabular.columns import Columns, Line, first_lines

_LINK = re.compile(rb'<(?:\w+:)?hyperlink\s(?=[^>]*\bref="([A-Z]+\d+))[^>]*\b\w+:id="([^"]+)"')
_FORMULA = re.compile(rb'\sr="([A-Z]+\d+)"[^>]*><(?:\w+:)?f[^>]*>HYPERLINK\((?:"|&quot;)([^"<]+?)(?:"|&quot;)\s*[,)]')
_IS_ITS_OWN_TARGET = re.compile(r"://|\.\w{3,4}\s*\Z")


def with_link_targets(
    lines: list[Line], columns: Columns, xml: bytes, archive: zipfile.ZipFile, path: str
) -> list[Line]:
    targets = {cell.decode(): html.unescape(target.decode()) for cell, target in _FORMULA.findall(xml)}
    if links := _LINK.findall(xml):
        by_id = {each.Id: each.Target for each in get_dependents(archive, get_rels_path(path))}
        targets |= {cell.decode(): by_id[key.decode()] for cell, key in links if key.decode() in by_id}
    header = columns.header_among(first_lines(lines))
    names = {name for ours, name in columns.match(header.cells).items() if ours in ("image", "url")}
    linked = {number for number, heading in enumerate(header.cells, 1) if str(heading) in names}
    cells = {line.number: list(line.cells) for line in lines}
    for cell, target in targets.items():
        number, column = coordinate_to_tuple(cell)
        if number > header.number and column in linked and number in cells:
            row = cells[number]
            row.extend([None] * (column - len(row)))
            if not _IS_ITS_OWN_TARGET.search(str(row[column - 1])):
                row[column - 1] = target if "://" in target else unquote(target)
    return [line._replace(cells=cells[line.number]) for line in lines]
