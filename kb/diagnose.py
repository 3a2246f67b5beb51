"""Groups a log's errors and warnings, and looks each group up in the log and in the KB."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from askloop.config.errors import AskloopError, Outage
from askloop.config.settings import Limits
from askloop.kb.knowledge import Knowledge
from askloop.kb.llm.base import PROMPTS, Prompt
from askloop.kb.read.blocks import Unreadable
from askloop.kb.read.formats import check_size
from askloop.kb.read.logs import Record, records
from askloop.kb.search.hits import Hit
from askloop.kb.text import shorten
from askloop.store.threads import threaded

_LEVEL = re.compile(
    r"""\b(FATAL|PANIC|CRIT(?:ICAL)?|SEVERE|ERR(?:OR)?|WARN(?:ING)?|INFO|DEBUG|TRACE|NOTICE|LOG)\b
      | (?i:(?:\[|level=|^|[:\dZ\]]\s+)
            (fatal|panic|emerg|alert|crit(?:ical)?|error|warn(?:ing)?|info|debug)(?=[]:\s]))
      | ^([EWFI])(?=\d{4}\s) | ^(Traceback) | (错误|警告)""",
    re.VERBOSE,
)
_QUIET = ("i", "info", "debug", "trace", "notice", "log")
# What differs between repeats of one fault. A code, matched first, does not.
_VARIABLE = re.compile(
    r"((?i:\b(?:code|alarm|status|http|errno|error)[ =:]+\d+)|\b[A-Z]+-?\d+\b|\b0x[8cC]\w{7}\b)"
    r"|\b(?=\w*\d)[0-9a-fx-]{8,}\b|\d+"
)
_IDENTIFIER = re.compile(r"\b(?=[\w.:-]*\d)[\w.:-]{5,}")


@dataclass
class Finding:
    level: str  # error, warning
    message: str
    count: int
    lines: list[int]  # of its first twenty occurrences
    evidence: list[str]  # the first occurrence, what led up to it, and other lines with its identifiers
    sources: list[Hit] = field(default_factory=list)
    confidence: float = 0
    diagnosis: str | None = None  # with a language model: diagnosis, remedy, impact and uncertainty


async def diagnose(
    knowledge: Knowledge, path: Path, limits: Limits, assistant: str = "default", most: int = 10
) -> tuple[list[Finding], int]:
    """The worst groups, and how many there are in all."""
    findings, total = await _group(path, limits, most)
    for finding in findings:
        found = await knowledge.retriever.find(shorten(finding.message, 500), assistant)
        finding.confidence = found.confidence
        if found.confidence >= found.assistant.options.decline_below:
            finding.sources = found.hits[:3]
        if knowledge.llm.service:
            passages = [
                ("the log", "\n".join(finding.evidence)[:6000]),
                *((h.citation("en"), h.body) for h in finding.sources),
            ]
            question = f"This {finding.level} occurs {finding.count} times: {finding.message}"
            try:
                reply, _ = await knowledge.llm.complete(
                    Prompt(PROMPTS["diagnose"], question, passages, PROMPTS["template"])
                )
            except Outage:
                continue  # it is logged, and the evidence stands without it
            finding.diagnosis = reply.text
    return findings, total


@threaded
def _group(path: Path, limits: Limits, most: int) -> tuple[list[Finding], int]:
    try:
        check_size(path, limits)
        log = records(path)
    except (Unreadable, OSError) as error:
        raise AskloopError(f"{path}: {getattr(error, 'strerror', None) or error}.") from None
    groups: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    for index, record in enumerate(log):
        if fault := _fault(record.text):
            level, message = fault
            groups[level, _VARIABLE.sub(lambda match: match[1] or "#", message)].append((index, message))

    worst = sorted(groups.items(), key=lambda group: (group[0][0], -len(group[1])))[:most]
    return [
        Finding(
            level, seen[0][1], len(seen), [log[index].first for index, _ in seen[:20]], _evidence(log, seen)
        )
        for (level, _), seen in worst
    ], len(groups)


def _fault(text: str) -> tuple[str, str] | None:
    """A record's level and message, if it is an error or a warning."""
    line, _, trace = text.partition("\n")
    if fields := dict(re.findall(r'"(level|severity|msg|message|error)":\s*"((?:\\.|[^"\\])*)"', line)):
        line = " ".join([fields.pop("level", fields.pop("severity", "")).upper(), *fields.values()])
    causes = re.findall(r"(?m)^(?:Caused by: )?([\w.$]+(?:Error|Exception)\b.*)", trace)
    mark = _LEVEL.search(line[:200])
    if not mark or (word := mark[mark.lastindex or 0].lower()) in _QUIET:
        return ("error", shorten(causes[-1], 1000)) if causes else None  # a traceback that no line announced
    # What follows the level is the message, less a bracketed thread name.
    message = re.sub(r"^[\]\":\s-]*(?:\[[^\]]*\][:\s-]*)?", "", line[mark.end() :]) or line
    return "warning" if word.startswith(("w", "警告")) else "error", shorten(
        " ".join([message, *causes[-1:]]), 1000
    )


def _evidence(log: list[Record], seen: list[tuple[int, str]]) -> list[str]:
    first, message = seen[0]
    identifiers = _IDENTIFIER.findall(message)[:5]
    repeats = {index for index, _ in seen}
    related = [
        i
        for i, record in enumerate(log)
        if i not in repeats and any(name in record.text for name in identifiers)
    ]
    shown = {*range(max(first - 2, 0), first + 1), *sorted(related, key=lambda i: abs(i - first))[:3]}
    return [
        f"{log[i].first}: {log[i].text if i == first else shorten(log[i].text, 300)}" for i in sorted(shown)
    ]
