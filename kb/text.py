"""Measuring, folding and cutting text, in English and Chinese."""

import re
import unicodedata
from hashlib import blake2b
from itertools import pairwise

_SENTENCE_END = re.compile(
    r"""
    (?=[。！？；.!?\n])  # spares the looks behind at every other character
    (?: [。！？；]+[”’」』）]*\s*
      | (?<!\b[A-Z])(?<!\b\d)(?<!\be\.g)(?<!\bi\.e)[.!?]+["”’)]*\s+(?![a-z\s])  # not "J. Doe", "1. Open"
      | \n\s* )
    """,
    re.VERBOSE,
)
_ASKING = re.compile(
    r"(?i)[?？]\s*$|^\W*(?:(?:and|but|so) )?"
    r"(?:how|what|why|when|where|which|who|can|could|is|are|does|do|should)\b"
    r"|怎么|怎样|如何|什么|哪|多少|多久|[吗呢]\W*$"
)
_UNSTORABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufeff\ufffe\uffff]")


def width(text: str) -> int:
    """Length, with a Chinese character counted twice: it says about twice as much."""
    return (len(text) + len(text.encode())) // 2


def fold(text: str) -> str:
    """One spelling for every case and width."""
    return unicodedata.normalize("NFKC", text).casefold()


def clean(text: str) -> str:
    """Drop control characters and broken surrogates, which databases and terminals choke on."""
    return _UNSTORABLE.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))


def digest(*parts: str) -> str:
    return blake2b("\0".join(parts).encode(), digest_size=12).hexdigest()


def shorten(text: str, length: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else line[: length - 1] + "…"


def asks(text: str) -> bool:
    return bool(_ASKING.search(text))


def sentences(text: str) -> list[str]:
    """Sentences and lines, each with its trailing space, so that they join back into the text."""
    ends = [0, *(match.end() for match in _SENTENCE_END.finditer(text)), len(text)]
    return [text[start:end] for start, end in pairwise(ends) if end > start]
