"""Tables, from any format. Each row is a passage that keeps its header, or an entry of an FAQ."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise, zip_longest
from typing import NamedTuple

from askloop.kb.read.blocks import Block
from askloop.kb.text import asks, fold

Row = tuple[str, list[str]]  # its place and its cells

HEADER_WITHIN = 20  # rows
_QUESTION = re.compile(
    r"(?:user|customer|similar|other|alternative)?questions?|faq|(?:常见|标准|相似|用户)?(?:问题|问法)|提问"
)
_NUMBER = re.compile(r"[-−]?\d+\.?|0[xX][\da-fA-F]+")
_PERHAPS_QUESTION = ("q", "query", "问")
_ANSWER = re.compile(r"a|answers?|reply|response|sectioncontent|(?:标准|参考)?答案?|回答|解答|回复|分段内容")


class Cell(NamedTuple):
    text: str
    rows: int
    columns: int


def unspanned(rows: Iterable[list[Cell]]) -> Iterator[list[str]]:
    """A cell belongs to each row that it spans, and to the first of its columns."""
    spanning: dict[int, tuple[str, int]] = {}  # by column: a cell from above, and the rows it has left
    for row in rows:
        cells: list[str] = []
        waiting = list(row)
        while waiting or len(cells) in spanning:
            if len(cells) in spanning:
                text, left = spanning.pop(len(cells))
                texts = [text]
            else:
                cell = waiting.pop(0)
                texts, left = [cell.text, *[""] * (cell.columns - 1)], cell.rows
            for text in texts:
                if left > 1:
                    spanning[len(cells)] = text, left - 1
                cells.append(text)
        yield cells


def column_name(cell: str) -> str:
    """Without its case, spacing, punctuation or remarks in brackets."""
    return re.sub(r"\(.*|[\W_]", "", fold(cell), flags=re.DOTALL)


def table(rows: Iterable[Row]) -> Iterator[Block]:
    for part in _tables(rows):
        used = {column for _, cells in part for column, cell in enumerate(cells) if cell}
        part = [
            (place, [cell for column, cell in enumerate(cells) if column in used]) for place, cells in part
        ]
        if len(part) < 2 or len(used) < 2:
            yield from (Block(_line(cells), place=place) for place, cells in part)
            continue
        widths = [sum(map(bool, cells)) for _, cells in part[:HEADER_WITHIN]]
        named = (i for i in range(len(widths)) if all(_faq_columns(part[i:])))
        at = next(named, next(i for i, width in enumerate(widths) if 2 * width > max(widths)))
        yield from (Block(_line(cells).strip("| "), place=place) for place, cells in part[:at])  # titles
        yield from _entries(part[at:])


def _tables(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """After an empty row, one with no digit among rows that have them is the header of another table."""
    filled: list[Row] = []
    after_gap = set()
    for place, cells in rows:
        if any(map(str.strip, cells)):
            filled.append((place, [cell.strip() for cell in cells]))
        else:
            after_gap.add(len(filled))
    digits = [any(map(str.isdigit, "".join(cells))) for _, cells in filled]
    starts = [
        i
        for i in sorted(after_gap)
        if i > 1 and digits[i - 1 : i + 2] == [True, False, True] and all(filled[i][1][:2])
    ]
    if not any(all(_faq_columns(filled[i:])) for i in range(min(len(filled), HEADER_WITHIN))):
        return (filled[start:end] for start, end in pairwise([0, *starts, len(filled)]))
    return iter([filled])


def _entries(rows: list[Row]) -> Iterator[Block]:
    header, body = rows[0][1], rows[1:]
    questions, answers = _faq_columns(rows)
    if len(header) == 2 and all(cells[0].endswith(("?", "？")) for _, cells in rows[:2]):
        header, body, questions, answers = [], rows, [0], [1]  # an FAQ with no header
    elif not body or _is_data(header, body[0][1]):
        header, body = [], rows

    for place, cells in body:
        if cells == header:
            continue  # repeated for each printed page
        if questions and answers:
            # An open question is left out, or it would pass for an answer.
            if answer := "".join(cells[answers[0] : answers[0] + 1]):
                asked = "\n".join(cells[i] for i in questions if i < len(cells)).strip()
                rest = [cell for i, cell in enumerate(cells) if i not in (*questions, answers[0])]
                quote = "\n".join([*asked.splitlines()[:1], answer])
                yield Block("\n".join(filter(None, [asked, answer, *rest])), "entry", place, quote=quote)
            continue
        text = "\n".join(map(_line, filter(None, [header, cells])))
        labelled = (f"{name}: {cell}" if name else cell for name, cell in zip_longest(header, cells) if cell)
        # Two columns are often names and values with no header at all, which labels would garble.
        yield Block(text, "entry", place, quote="\n".join(labelled) if len(header) > 2 else text)


def _is_data(first: list[str], second: list[str]) -> bool:
    """Whether the first row starts with a code or a number like the second's, or is a name and a number."""
    if all(_NUMBER.fullmatch(cells[0]) for cells in (first, second)):
        return True
    shapes = {re.sub(r"\d", "0", cells[0]) for cells in (first, second)}
    return (len(shapes) == 1 and "00" in min(shapes)) or (len(first) == 2 and first[1][:1].isdigit())


def _faq_columns(rows: list[Row]) -> tuple[list[int], list[int]]:
    """The question and answer columns that the first row names."""
    names = list(enumerate(map(column_name, rows[0][1])))
    questions = [
        i
        for i, name in names
        if _QUESTION.fullmatch(name)
        or (name in _PERHAPS_QUESTION and any(asks("".join(c[i : i + 1])) for _, c in rows[1:10]))
    ]
    return questions, [i for i, name in names if _ANSWER.fullmatch(name)]


def _line(cells: list[str]) -> str:
    last = max(column for column, cell in enumerate(cells) if cell)
    return " | ".join(cells[: last + 1]).strip()
