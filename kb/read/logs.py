"""Logs: overlapping windows of whole records, with secrets taken out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from askloop.kb.read.blocks import Block, Content, Unreadable, read_text
from askloop.kb.read.split import SIZE
from askloop.kb.text import clean, width

OVERLAP = SIZE // 4
LONGEST_RECORD = 300  # lines

_TIME = re.compile(r".{0,40}?\d\d:\d\d:\d\d")
_CONTINUATION = re.compile(
    r"\s|Caused by|Traceback|During handling|The above exception|[\w.$]+(?:Error|Exception)\b"
)
_STAMP = re.compile(r"\W{0,2}(?:\d{4}[-/]\d\d[-/]\d\d|[A-Z][a-z]{2} +\d+)[T ]\d\d:\d\d:\d\d")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_KEY = (
    r"(?:(?<!by)pass(?:word|wd|phrase)?|pwd|secret|(?<!unexpected )token|auth|credentials?|session_?id"
    r"|sig(?:nature)?|(?:api|access|account|private|secret)[ _-]?key|(?<=[?&])key|密码|口令|密钥|令牌)"
    r"(?:[_-]?(?:value|hash|id|key|string))?"
)
_VALUE = r"""(?:\\".*?\\"|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|\[[^\]\n]*\]|[^\s&]+)"""
_PREFIXED = (
    r"(?:sk|[ps]k_live|xox[a-z]|xapp|gh[pousr]|github_pat|glpat|hf|askloop)[-_](?=[\w-]*[A-Z\d])[\w-]{12,}"
)
_SECRETS = [
    re.compile(pattern)
    for pattern in (
        r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----)(?:.{1,10000}?(?=-----END)|[\w+/=\s]+)",
        r"""(?i)(\b(?:authorization|cookie)["']?[ \t]*[:=][ \t]*)(?:"(?:\\.|[^"\\\n])*"|.+)""",
        r"((?i:\bbearer )|\bBasic (?=[a-z]*[A-Z\d]\w*[A-Z\d=]))[\w.~+/=-]{8,}",
        rf"""(?i)({_KEY}\\?["']?[ \t]*(?:=>|[:=：是]|%3D|(?<=["']),)[ \t]*){_VALUE}""",
        rf"(?i)(<\w*{_KEY}>)[^<\n]+",
        rf"(?i)(--{_KEY}[ \t]+|\bpassword is (?!not|too|in|required|wrong|empty|expired))\S+",
        r"(\bmysql\w* .{0,200}?(?<= )-p)\S+",
        r"""(?i)(\b(?:password|identified by) (?=["']))(?:"[^"\n]*"|'[^'\n]*')""",
        r"(://[^\s:/@]{0,200}:)\S{1,200}(?=@)",
        r"( (?:-u|--user) [^\s:]{1,200}:|hooks\.slack\.com/)\S+",
        rf"()\b(?:eyJ[\w-]{{8,}}\.[\w-]+\.[\w-]*|{_PREFIXED}|(?:AKIA|AIza)[\w-]{{16,}})",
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


def is_log(text: str) -> bool:
    """Whether most of its first lines start with a date and a time."""
    lines = [line for line in text[:5000].split("\n")[:20] if line and not _CONTINUATION.match(line)]
    return 2 * sum(bool(_STAMP.match(line)) for line in lines) > len(lines)


def redact(text: str) -> str:
    for secret in _SECRETS:
        # Line breaks stay, so that line numbers do.
        text = secret.sub(
            lambda match: f"{match[1]}[redacted]" + "\n" * match[0][len(match[1]) :].count("\n"), text
        )
    return text


def records(path: Path) -> list[Record]:
    try:
        text = read_text(path)
    except Unreadable:  # a line cut off in mid-character is normal in a log
        text = path.read_text("utf-8", errors="replace")
    lines = redact(clean(_COLOUR.sub("", text))).split("\n")
    timed = any(map(_TIME.match, lines[:20]))
    found: list[Record] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        continues = not (_TIME.match(line) or line.startswith('{"')) if timed else _CONTINUATION.match(line)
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
