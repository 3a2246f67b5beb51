"""Picks a file's reader, and turns what it gives into passages."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from askloop.config.settings import Limits
from askloop.kb.read.blocks import Unreadable
from askloop.kb.read.split import Chunk, split
from askloop.kb.text import clean

MB = 2**20

# Named, not imported: a reader's library loads only when its format is met.
READERS = {
    ".md": "markdown:read_markdown",
    ".markdown": "markdown:read_markdown",
    ".txt": "plain:read_plain",
    ".rst": "plain:read_plain",
    ".jsonl": "plain:read_records",
    ".pdf": "pdf:read_pdf",
    ".docx": "office:read_word",
    ".pptx": "office:read_slides",
    ".xlsx": "sheets:read_sheets",
    ".xls": "sheets:read_sheets",
    ".csv": "sheets:read_sheets",
    ".tsv": "sheets:read_sheets",
    ".html": "web:read_html",
    ".htm": "web:read_html",
    ".epub": "web:read_epub",
    ".log": "logs:read_log",
}


@dataclass
class Reading:
    documents: dict[str, list[Chunk]]  # by record; "" for a file that is one document
    problem: str = ""  # why some or all of it gave no text


def check(path: Path, limits: Limits) -> None:
    """Refuse what can be refused without opening the file."""
    if _format(path) not in READERS:
        raise Unreadable(f"{path.suffix or 'a name with no extension'} is not a supported format")
    check_size(path, limits)


def check_size(path: Path, limits: Limits) -> None:
    if path.stat().st_size > limits.file_mb * MB:
        raise Unreadable(f"larger than {limits.file_mb:g} MB (limits.file_mb)")


def _format(path: Path) -> str:
    return ".log" if re.search(r"(?i)\.log[.-][\d._-]+$", path.name) else path.suffix.lower()  # rotated


def read(path: Path, limits: Limits) -> Reading:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > limits.unpacked_mb * MB:
                raise Unreadable(f"unpacks to more than {limits.unpacked_mb:g} MB (limits.unpacked_mb)")
    reader = resolve_name(f"askloop.kb.read.{READERS[_format(path)]}")
    contents = reader(path) if path.stat().st_size else []
    documents = {clean(content.record): chunks for content in contents if (chunks := split(content.blocks))}
    problem = "; ".join(warning for content in contents for warning in content.warnings)
    return Reading(documents, problem or ("" if documents else "empty: it holds no text"))
