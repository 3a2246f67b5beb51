"""Picks a file's reader, and turns what it gives into passages."""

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
}


@dataclass
class Reading:
    documents: dict[str, list[Chunk]]  # by record; "" for a file that is one document
    problem: str = ""  # why some or all of it gave no text


def check(path: Path, limits: Limits) -> None:
    """Refuse what can be refused without opening the file."""
    if path.suffix.lower() not in READERS:
        raise Unreadable(f"{path.suffix or 'a name with no extension'} is not a supported format")
    if path.stat().st_size > limits.file_mb * MB:
        raise Unreadable(f"larger than {limits.file_mb:g} MB (limits.file_mb)")


def read(path: Path, limits: Limits) -> Reading:
    reader = resolve_name(f"askloop.kb.read.{READERS[path.suffix.lower()]}")
    contents = reader(path) if path.stat().st_size else []
    documents = {clean(content.record): chunks for content in contents if (chunks := split(content.blocks))}
    problem = "; ".join(warning for content in contents for warning in content.warnings)
    return Reading(documents, problem or ("" if documents else "empty: it holds no text"))
