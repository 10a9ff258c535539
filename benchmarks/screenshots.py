"""Draws a post as five apps lay it out. These are imitations, and have no icons."""

import textwrap
from typing import NamedTuple

from PIL import Image, ImageDraw

from benchmarks.cards import font


class Piece(NamedTuple):
    x: int
    y: int
    """From the top, or if it is 1,000 or more, that much less from the end of the post's text."""
    size_px: int
    colour: str
    text: str
    is_bold: bool = False


THEMES = {
    "light": {"ground": "white", "ink": "#0f1419", "faint": "#65727d", "accent": "#1d8be0"},
    "dark": {"ground": "#15202b", "ink": "#e7e9ea", "faint": "#8b98a5", "accent": "#5ab4f5"},
}
LABELS = {
    "en": "Follow|Like|Comment|Share|likes|comments|Views|Translate post|View all|Forwarded|subscribers|2 hours ago",
    "de": "Folgen|Gefällt mir|Kommentieren|Teilen|Likes|Kommentare|Aufrufe|Post übersetzen|Alle|Weitergeleitet|"
    "Abonnenten|vor 2 Stunden",
    "es": "Seguir|Me gusta|Comentar|Compartir|Me gusta|comentarios|vistas|Traducir post|Ver los|Reenviado|"
    "suscriptores|hace 2 horas",
}
APPS = ("x", "facebook", "instagram", "telegram", "whatsapp")
BELOW = 1000


def _pieces(app: str, language: str, text: str) -> list[Piece]:
    """The post's text is the first."""
    labels = LABELS[language].split("|")
    follow, like, comment, share, likes, comments, views, translate, view_all, forwarded, subscribers, age = labels
    return {
        "x": [
            Piece(30, 130, 34, "ink", text),
            Piece(120, 28, 30, "ink", "Jonas Berg", True),
            Piece(120, 66, 30, "faint", "@jberg_news"),
            Piece(700, 40, 28, "ink", follow, True),
            Piece(30, BELOW + 14, 26, "accent", translate),
            Piece(30, BELOW + 70, 28, "faint", f"7:15 PM · 12/06/24 · 1.3M {views}"),
            Piece(30, BELOW + 140, 28, "ink", f"87 {comments}    2,310 {likes}"),
        ],
        "facebook": [
            Piece(30, 125, 30, "ink", text),
            Piece(120, 28, 30, "ink", "Friends of the Old Harbour", True),
            Piece(120, 68, 24, "faint", age),
            Piece(70, BELOW + 40, 26, "faint", "1.2K"),
            Piece(600, BELOW + 40, 26, "faint", f"87 {comments}"),
            *(Piece(60 + 280 * n, BELOW + 110, 27, "faint", own, True) for n, own in enumerate((like, comment, share))),
        ],
        "instagram": [
            Piece(30, 350, 28, "ink", f"harbour.daily {text}"),
            Piece(120, 45, 28, "ink", "harbour.daily", True),
            Piece(700, 45, 28, "accent", follow, True),
            Piece(30, 305, 28, "ink", f"2,310 {likes}", True),
            Piece(30, BELOW + 14, 28, "faint", f"{view_all} 87 {comments}"),
            Piece(30, BELOW + 60, 22, "faint", age),
        ],
        "telegram": [
            Piece(40, 195, 32, "ink", text),
            Piece(120, 28, 32, "ink", "Harbour News", True),
            Piece(120, 70, 26, "faint", f"48 210 {subscribers}"),
            Piece(40, 150, 30, "accent", "Harbour News", True),
            Piece(660, BELOW + 8, 24, "faint", "12.4K  19:15"),
            Piece(90, BELOW + 70, 28, "accent", f"87 {comments}"),
        ],
        "whatsapp": [
            Piece(40, 230, 32, "ink", text),
            Piece(120, 40, 34, "ink", "Family group", True),
            Piece(40, 145, 27, "accent", "Aunt Rosa", True),
            Piece(70, 187, 26, "faint", forwarded),
            Piece(760, BELOW + 2, 22, "faint", "19:15"),
        ],
    }[app]


def screenshot(text: str, app: str, theme: str, language: str, family: str) -> Image.Image:
    colours = THEMES[theme]
    image = Image.new("RGB", (900, 700), colours["ground"])
    draw, text_end = ImageDraw.Draw(image), 0.0
    draw.ellipse((30, 30, 100, 100), "teal")
    for x, y, size_px, colour, words, is_bold in _pieces(app, language, text):
        typeface = font(f"{family}:bold" if is_bold else family, size_px)
        place, lines = (x, y if y < BELOW else text_end + y - BELOW), textwrap.fill(words, 44)
        draw.text(place, lines, colours[colour], typeface, spacing=10)
        text_end = text_end or draw.textbbox(place, lines, typeface, spacing=10)[3] + 6
    return image
