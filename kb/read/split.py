"""Packs a document's blocks into passages that follow its structure."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from askloop.kb.read.blocks import Block
from askloop.kb.text import clean, sentences, shorten, width

SIZE = 1000  # in units of `width`

_TITLE = re.compile(r".{0,80}[^.。!！?？:：]")


@dataclass(frozen=True, slots=True)
class Chunk:
    """A passage that is not stored yet."""

    heading: str
    place: str
    body: str
    quote: str = ""

    @property
    def text(self) -> str:
        return passage_text(self.heading, self.body)


def passage_text(heading: str, body: str) -> str:
    """What is embedded, indexed and shown: a passage makes more sense under its headings."""
    return f"{heading}\n{body}" if heading and heading != body else body


def split(blocks: Iterable[Block]) -> list[Chunk]:
    return [
        Chunk(heading, group[0].place, "\n\n".join(block.text for block in group), group[0].quote)
        for heading, section in _sections(blocks)
        for group in _pack(section)
    ]


def _sections(blocks: Iterable[Block]) -> Iterator[tuple[str, list[Block]]]:
    path: list[Block] = []
    section: list[Block] = []
    opening: list[Block] = []

    def close(level: int) -> tuple[str, list[Block]]:
        heading = " > ".join(shorten(block.text, 200) for block in path)
        if not section and path and path[-1].level >= level:
            return heading, [replace(path[-1], kind="text")]  # nothing is below it, so it is the content
        return heading, section

    for block in blocks:
        block = replace(block, text=clean(block.text).strip("\n").rstrip(), quote=clean(block.quote))
        if block.kind == "heading":
            # A first line or heading with nothing under it is the document's title, and no passage.
            if (
                len(opening) == 1
                and block.text
                and not block.place.startswith("slide")
                and _TITLE.fullmatch(opening[0].text)
                and opening[0].kind in ("text", "heading")
            ):
                path, section = [replace(opening[0], level=0)], []
            yield close(block.level)
            path = [above for above in [*(b for b in path if b.level < block.level), block] if above.text]
            section = []
        elif block.text:
            section.append(block)
        opening = [*opening[:1], block] if block.text else opening
    yield close(0)


def _pack(section: list[Block]) -> Iterator[list[Block]]:
    group: list[Block] = []
    size = 0
    for block in section:
        for text in cut(block.text) if block.kind == "text" else [block.text]:
            # A passage keeps to one page or slide, so that its citation is exact.
            moved = group and block.place != group[0].place and not block.place.startswith("line")
            if group and (moved or size + width(text) > SIZE or "entry" in (block.kind, group[-1].kind)):
                yield group
                group, size = [], 0
            group.append(replace(block, text=text))
            size += width(text) + 2
    if group:
        yield group


def cut(text: str) -> list[str]:
    """Pieces of about equal size, none over SIZE, that end with a sentence where they can."""
    left = width(text)
    if left <= SIZE:
        return [text]
    pieces = [""]
    size, target = 0, left / math.ceil(left / SIZE)
    for sentence in sentences(text):
        for unit in [sentence] if width(sentence) <= SIZE else re.findall(r"(?s)\S{1,40}\s?|\s", sentence):
            step = width(unit) + 1  # `width` rounds down
            if size and (size + step > SIZE or size >= target):
                pieces.append("")
                left = max(left - size, 1)
                size, target = 0, left / math.ceil(left / SIZE)
            pieces[-1] += unit
            size += step
    return [piece.strip() for piece in pieces if piece.strip()]
