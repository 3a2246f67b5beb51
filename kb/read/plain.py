"""Plain text and JSON Lines."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from askloop.kb.read.blocks import Block, Content, Unreadable, read_text
from askloop.kb.read.logs import is_log, read_log


def read_plain(path: Path) -> list[Content]:
    text = read_text(path)
    return read_log(path) if is_log(text) else [Content(_paragraphs(text))]


def _paragraphs(text: str) -> Iterator[Block]:
    line, seen = 1, 0
    for paragraph in re.finditer(r"(?m)(?:^[^\S\n]*\S.*\n?)+", text):
        line += text.count("\n", seen, paragraph.start())
        seen = paragraph.start()
        yield Block(paragraph[0], place=f"line {line}")


def json_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's number and object, with its keys in lower case."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except json.JSONDecodeError as error:
            raise Unreadable(f"line {number} is not valid JSON ({error.msg})") from None
        if not isinstance(record, dict):
            raise Unreadable(f"line {number} is not a JSON object")
        yield number, {key.strip().lower(): value for key, value in record.items()}


def read_records(path: Path) -> list[Content]:
    contents: dict[str, Content] = {}
    for number, record in json_lines(path):
        name, title, text = record.get("id"), record.get("title") or "", record.get("text")
        if text is None and "text" in record:
            text = ""
        if not isinstance(text, str) or not isinstance(name, str | int) or name == "":
            raise Unreadable(f'line {number} needs an "id" and a "text"')
        if (name := str(name)) in contents:
            raise Unreadable(f'line {number} repeats the id "{name}"')
        paragraphs = (Block(paragraph) for paragraph in re.split(r"\n\s*\n", text))
        contents[name] = Content([Block(str(title), "heading", level=1), *paragraphs], record=name)
    return list(contents.values())
