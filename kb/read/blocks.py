"""What every reader produces: a document's parts, in reading order."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from charset_normalizer import from_path

from askloop.config.errors import AskloopError

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "big5", "cp932", "cp1252"]


class Unreadable(AskloopError):
    """Its text is the cause, to follow the file's name."""


@dataclass(frozen=True, slots=True)
class Block:
    text: str
    # Text may be cut or joined, code only joined. An entry, such as a table's row, is a passage as it is.
    kind: Literal["text", "code", "heading", "entry"] = "text"
    place: str = ""
    level: int = 0
    quote: str = ""


@dataclass
class Content:
    """One document. A JSON Lines file holds many, told apart by `record`."""

    blocks: Iterable[Block]
    record: str = ""
    warnings: list[str] = field(default_factory=list)


def read_text(path: Path) -> str:
    matches = from_path(path, cp_isolation=ENCODINGS)
    # The ° and µ of Windows-1252 are also Shift JIS, for half-width katakana that nobody writes alone.
    match = min(matches, key=lambda m: m.encoding == "cp932" and len(str(m)) == len(m.raw), default=None)
    if match is None:
        raise Unreadable("not text in a known encoding; save it as UTF-8")
    return str(match).replace("\r\n", "\n").replace("\r", "\n")


def fenced(code: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", code))])
    return f"{fence}{language}\n{code}\n{fence}"


def linked(text: str, address: str) -> str:
    """A link keeps its address, unless that leads only within the document."""
    if not address or address.startswith(("#", "javascript:", "data:")) or not text.strip():
        return text
    return text if text in (address, address.partition(":")[2].strip("/")) else f"{text} ({address})"
