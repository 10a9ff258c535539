"""Numbers in messages."""


def counted(number: int, one: str, several: str | None = None) -> str:
    """`1 post` or `1,200 posts`. Give `several` where an `s` will not do, as for `post is` and `posts are`."""
    return f"{number:,} {one if number == 1 else several or f'{one}s'}"
