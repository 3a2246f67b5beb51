"""Logs: overlapping windows of whole records, with secrets taken out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from askloop.kb.read.blocks import Block, Content, read_text
from askloop.kb.read.split import SIZE
from askloop.kb.text import clean, width

OVERLAP = SIZE // 4
LONGEST_RECORD = 300  # lines

_TIME = re.compile(r".{0,40}?\d\d:\d\d:\d\d")
_CONTINUATION = re.compile(
    r"\s|Caused by|Traceback|During handling|The above exception|[\w.$]+(?:Error|Exception)\b"
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_KEY = (
    r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|(?:api|access|private)[_-]?key|credentials?|session_?id"
    r"|signature|密码|口令)"
)
_SECRETS = [
    re.compile(pattern)
    for pattern in (
        r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----)(?:.{1,10000}?(?=-----END)|[\w+/=\s]+)",
        r"(?i)(\b(?:authorization|cookie)[\"']?\s*[:=]\s*[\"']?)[^\n\"']+",
        r"(?i)(\bbearer\s+)[\w.~+/=-]{8,}",
        rf"""(?i)({_KEY}(?:[_-]\w{{1,20}})?\\?["']?[ \t]*(?:=>|[:=：])[ \t]*)"""
        r"""(?:\\?"[^"\n]*"|'[^'\n]*'|[^\s&]+)""",
        rf"""(?i)(--{_KEY}[ \t]+)\S+""",
        r"(?i)(\b(?:password|identified by) (?=[\"']))(?:\"[^\"\n]*\"|'[^'\n]*')",
        r"(://[^\s:/@]{0,200}:)[^\s/]{1,200}(?=@)",
        r"()\b(?:eyJ[\w-]{8,}\.[\w-]+\.[\w-]*|(?:sk|pk|xox[a-z]|xapp|gh[pousr]|github_pat|glpat)[-_][\w-]{12,}|AKIA[0-9A-Z]{16})",
        r"()(?<!\d)\d{8,10}:[\w-]{30,}",
        r"()(?<![A-Za-z0-9.+_%-])[A-Za-z0-9.+_%-]{1,64}(?:@|%40)[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}",
    )
]


@dataclass
class Record:
    """A log line and those that continue it, such as a stack trace."""

    first: int
    last: int
    text: str


def read_log(path: Path) -> list[Content]:
    return [Content(_windows(records(path)))]


def redact(text: str) -> str:
    for secret in _SECRETS:
        # Line breaks stay, so that line numbers do.
        text = secret.sub(
            lambda match: f"{match[1]}[redacted]" + "\n" * match[0][len(match[1]) :].count("\n"), text
        )
    return text


def records(path: Path) -> list[Record]:
    lines = redact(clean(_COLOUR.sub("", read_text(path)))).split("\n")
    timed = any(map(_TIME.match, lines[:20]))
    found: list[Record] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        continues = not _TIME.match(line) if timed else _CONTINUATION.match(line)
        if found and continues and number - found[-1].first < LONGEST_RECORD:
            found[-1].last, found[-1].text = number, f"{found[-1].text}\n{line}"
        else:
            found.append(Record(number, number, line))
    return found


def _windows(records: list[Record]) -> Iterator[Block]:
    window: list[Record] = []
    size = 0
    for record in records:
        if window and size + width(record.text) > SIZE:
            yield _block(window)
            size -= width(window.pop(0).text)
            while size > OVERLAP and (len(window) > 1 or size > SIZE // 2):
                size -= width(window.pop(0).text)
        window.append(record)
        size += width(record.text)
    if window:
        yield _block(window)


def _block(window: list[Record]) -> Block:
    return Block(
        "\n".join(record.text for record in window), "entry", f"lines {window[0].first}-{window[-1].last}"
    )
