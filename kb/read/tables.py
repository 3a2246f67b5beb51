"""Tables, from any format: each row is a passage that keeps its header."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest

from askloop.kb.read.blocks import Block

Row = tuple[str, list[str]]  # its place and its cells


def table(rows: Iterable[Row]) -> Iterator[Block]:
    filled = [
        (place, [cell.strip() for cell in cells]) for place, cells in rows if any(map(str.strip, cells))
    ]
    if len(filled) < 2:
        yield from (Block(_line(cells), place=place) for place, cells in filled)
        return
    header = filled[0][1]
    for place, cells in filled[1:]:
        labelled = [f"{name}: {cell}" if name else cell for name, cell in zip_longest(header, cells) if cell]
        yield Block(f"{_line(header)}\n{_line(cells)}", "entry", place, quote="\n".join(labelled))


def _line(cells: list[str]) -> str:
    return " | ".join(cells).strip()
