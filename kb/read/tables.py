"""Tables, from any format. Each row is a passage that keeps its header, or an entry of an FAQ."""

import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest

from askloop.kb.read.blocks import Block
from askloop.kb.text import fold

Row = tuple[str, list[str]]  # its place and its cells

HEADER_WITHIN = 20  # rows
_QUESTION = re.compile(
    r"q|faq|(?:user|customer|similar|other|alternative)?(?:questions?|query)|(?:常见|标准|相似|用户)?(?:问题?|问法)|提问"
)
_ANSWER = re.compile(r"a|answers?|reply|response|sectioncontent|(?:标准|参考)?答案?|回答|解答|回复|分段内容")


def column_name(cell: str) -> str:
    """Without its case, spacing, punctuation or remarks in brackets."""
    return re.sub(r"\(.*|[\W_]", "", fold(cell), flags=re.DOTALL)


def table(rows: Iterable[Row]) -> Iterator[Block]:
    filled = [
        (place, [cell.strip() for cell in cells]) for place, cells in rows if any(map(str.strip, cells))
    ]
    used = {column for _, cells in filled for column, cell in enumerate(cells) if cell}
    filled = [
        (place, [cell for column, cell in enumerate(cells) if column in used]) for place, cells in filled
    ]
    widths = [sum(map(bool, cells)) for _, cells in filled[:HEADER_WITHIN]]
    if len(filled) < 2 or len(used) < 2:
        yield from (Block(_line(cells), place=place) for place, cells in filled)
        return

    named = (i for i, (_, cells) in enumerate(filled[:HEADER_WITHIN]) if all(_faq_columns(cells)))
    at = next(named, next(i for i, width in enumerate(widths) if 2 * width > max(widths)))
    yield from (Block(_line(cells).strip("| "), place=place) for place, cells in filled[:at])  # titles
    header, body = filled[at][1], filled[at + 1 :]
    questions, answers = _faq_columns(header)
    if len(used) == 2 and all(cells[0].endswith(("?", "？")) for _, cells in filled[at : at + 2]):
        header, body, questions, answers = [], filled[at:], [0], [1]  # an FAQ with no header
    if not body:
        yield Block(_line(header), place=filled[at][0])

    for place, cells in body:
        if cells == header:
            continue  # repeated for each printed page
        if questions and answers and (answer := "".join(cells[answers[0] : answers[0] + 1])):
            asked = [cells[i] for i in questions if i < len(cells)]
            rest = [cell for i, cell in enumerate(cells) if i not in (*questions, answers[0])]
            yield Block("\n".join(filter(None, [*asked, answer, *rest])), "entry", place, quote=answer)
        elif not (questions and answers):  # an open question must not pass for an answer
            labelled = [
                f"{name}: {cell}" if name else cell for name, cell in zip_longest(header, cells) if cell
            ]
            yield Block(f"{_line(header)}\n{_line(cells)}", "entry", place, quote="\n".join(labelled))


def _faq_columns(header: list[str]) -> tuple[list[int], list[int]]:
    names = list(enumerate(map(column_name, header)))
    return [i for i, name in names if _QUESTION.fullmatch(name)], [
        i for i, name in names if _ANSWER.fullmatch(name)
    ]


def _line(cells: list[str]) -> str:
    last = max(column for column, cell in enumerate(cells) if cell)
    return " | ".join(cells[: last + 1]).strip()
