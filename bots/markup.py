"""Text for chat: a fenced code block is the only structure, and everything else stays as it is written."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import NamedTuple

import regex

from askloop.kb.read.blocks import fenced

_FENCE = re.compile(
    r"(?ms)^[ \t]*(?:(?:-|\d+\.) )?(?P<fence>`{3,})[^`\n]*\n(?P<code>.*?)(?:\n[ \t]*(?P=fence)[ \t]*$|\Z)"
)
_BREAKS = [re.compile(pattern) for pattern in (r"\n\n", r"\n", r"[.!?] |[。！？；]", r"[ ，、]")]
_MARKDOWN = re.compile(r"(?m)[\\`*\[\]<>|~]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^ *#|^ *[-=](?=[-= ]*$)")
_CHARACTER = regex.compile(r"\X")


class Span(NamedTuple):
    text: str
    code: bool = False


def plain(spans: list[Span]) -> str:
    return "".join(span.text for span in spans)


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def markdown(spans: list[Span]) -> str:
    return "".join(fenced(span.text) if span.code else _escaped(span.text) for span in spans)


def _escaped(text: str) -> str:
    return _MARKDOWN.sub(lambda match: f"{match[0][:-1]}\\{match[0][-1]}", text)


def parse(text: str) -> list[Span]:
    spans, done = [], 0
    for block in _FENCE.finditer(text):
        marker = text[block.start() : block.start("fence")].strip()  # of a list item that is only code
        spans += [
            Span(text[done : block.start()] + (marker and f"{marker}\n")),
            Span(block["code"], code=True),
        ]
        done = block.end()
    return [span for span in [*spans, Span(text[done:])] if span.text]


def split(text: str, limit: int, size: Callable[[list[Span]], int]) -> Iterator[list[Span]]:
    """Parts that each measure at most `limit`. A code block that is cut is code on both sides."""
    spans = parse(text)
    whole = plain(spans)
    start = 0
    while start < len(whole):
        most = min(start + limit, len(whole))  # no unit is larger than a character
        end = most
        if size(_between(spans, start, end)) > limit:
            end = start + bisect_right(
                range(start + 1, most), limit, key=lambda at: size(_between(spans, start, at))
            )
        if end < len(whole):
            end = start + _break(whole[start : end + 32], max(end - start, 1))
        if (part := _between(spans, start, end)) and plain(part).strip():
            yield part
        start = end


def _break(text: str, most: int) -> int:
    """The best place to cut at or before `most`. Never inside an emoji or an accented letter."""
    edges = {match.end() for match in _CHARACTER.finditer(text) if match.end() <= most}
    for pattern in _BREAKS:
        if ends := [match.end() for match in pattern.finditer(text, most // 2, most) if match.end() in edges]:
            return ends[-1]
    return max(edges, default=most)


def _between(spans: list[Span], start: int, end: int) -> list[Span]:
    part, offset = [], 0
    for span in spans:
        part.append(Span(span.text[max(start - offset, 0) : max(end - offset, 0)], span.code))
        offset += len(span.text)
    part = [span for span in part if span.text]
    if part:
        part[0] = Span(part[0].text.lstrip("\n"), part[0].code)
        part[-1] = Span(part[-1].text.rstrip(), part[-1].code)
    return [span for span in part if span.text]
