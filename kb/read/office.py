"""Word and PowerPoint, from office-oxide's tree of elements."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import office_oxide

from askloop.kb.read.blocks import Block, Content, Unreadable, fenced, linked
from askloop.kb.read.tables import Cell, table, unspanned

Element = dict[str, Any]

_MONOSPACE = re.compile(r"(?i)courier|consolas|menlo|mono")


def read_word(path: Path) -> list[Content]:
    elements = [element for section in _sections(path) for element in section["elements"]]
    return [Content(_with_code_joined(_blocks(elements, "")))]


def read_slides(path: Path) -> list[Content]:
    blocks = []
    for number, slide in enumerate(_sections(path), 1):
        if not slide.get("hidden"):
            place, title = f"slide {number}", slide.get("title") or ""
            elements = [*slide["elements"], *(slide.get("speaker_notes") or ())]
            blocks.append(Block(title, "heading", place, level=1))
            blocks += (b for b in _blocks(elements, place) if not (b.kind == "heading" and b.text == title))
    return [Content(_with_code_joined(iter(blocks)))]


def _sections(path: Path) -> list[Element]:
    with path.open("rb") as file:
        # A protected file is not a zip archive, but an OLE container with the archive inside.
        if file.read(4) == b"\xd0\xcf\x11\xe0" and "EncryptedPackage".encode("utf-16-le") in file.read():
            raise Unreadable("password-protected")
    try:
        return list(office_oxide.Document.open(path).to_ir()["sections"])
    except office_oxide.OfficeOxideError as error:
        raise Unreadable(f"corrupt, or not a {path.suffix.lower()} file ({error})") from None


def _blocks(elements: list[Element], place: str) -> Iterator[Block]:
    for element in elements:
        match element["type"]:
            case "heading":
                yield Block(_text(element), "heading", place, element["level"])
            case "table":
                yield from table((place, cells) for cells in _grid(element["rows"]))
            case "text_box" | "footnote" | "endnote":
                yield from _blocks(element["content"], place)
            case _ if not _is_contents_entry(element):
                yield Block(_text(element), "code" if _is_code(element) else "text", place)


def _with_code_joined(blocks: Iterator[Block]) -> Iterator[Block]:
    """Each line of a listing is a paragraph of its own."""
    code: list[Block] = []
    for block in [*blocks, Block("")]:
        if code and (block.kind != "code" or block.place != code[0].place):
            yield Block(fenced("\n".join(line.text for line in code)), "code", code[0].place)
            code = []
        if block.kind == "code":
            code.append(block)
        else:
            yield block


def _runs(element: Element) -> list[Element]:
    parts = element.get("content")
    return [part for part in parts if part["type"] == "text"] if isinstance(parts, list) else []


def _is_code(element: Element) -> bool:
    fonts = [run.get("font_name") or "" for run in _runs(element)]
    short = len(_text(element)) < 200  # prose is sometimes set in Courier too
    return element["type"] == "code_block" or (bool(fonts) and all(map(_MONOSPACE.search, fonts)) and short)


def _is_contents_entry(element: Element) -> bool:
    led = any(tab.get("leader") == "dot" for tab in element.get("tabs") or ())
    anchored = any((run.get("hyperlink") or "").startswith("#_Toc") for run in _runs(element))
    return anchored or (led and bool(re.search(r"\t\s*[\d-]+\s*$", _text(element))))


def _grid(rows: list[Element]) -> Iterator[list[str]]:
    return unspanned(
        [Cell(_lines(c["content"]), c["row_span"], c["col_span"]) for c in row["cells"]] for row in rows
    )


def _lines(elements: list[Element]) -> str:
    return "\n".join(filter(None, map(_text, elements)))


def _text(element: Element) -> str:
    match element["type"]:
        case "text":
            raised = (
                element.get("vertical_align") == "superscript" and element["text"].lstrip("-−")[:1].isdigit()
            )
            text = "^" * raised + element["text"]  # or 10³ would read as 103
            return linked(
                f"~~{text}~~" if element.get("strikethrough") else text, element.get("hyperlink") or ""
            )
        case "line_break":
            return "\n"
        case "paragraph" | "heading":
            return "".join(map(_text, element["content"]))
        case "list":
            return _list(element)
        case "table":
            return "\n".join(" | ".join(cells) for cells in _grid(element["rows"]))
        case "image":
            return element.get("alt_text") or ""
    content = element.get("content") or []
    return content if isinstance(content, str) else _lines(content)


def _list(element: Element) -> str:
    lines = []
    for number, item in enumerate(element["items"], element.get("start_number") or 1):
        lines.append((f"{number}. " if element.get("ordered") else "- ") + _lines(item["content"]))
        if item.get("nested"):
            lines += (f"  {line}" for line in _list(item["nested"]).split("\n"))
    return "\n".join(lines)
