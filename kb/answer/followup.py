"""Spots a question that leans on the one before it, and makes it stand alone without a language model."""

import re

from askloop.kb.codes import codes
from askloop.kb.terms import terms

_ELLIPSIS = re.compile(
    r"(?i)^(?:(?:and|but|ok|okay|so)\b[, ]*(?:(?:what about|how about|for|with|on|in) )?|(?:what|how) about )"
    r"(?P<en>.+?)[?？. ]*$|^(?:那么?|还有)?\s*(?P<zh>.{1,12}?)\s*呢[?？ ]*$"
)
_PRONOUN = re.compile(
    r"(?i)\b(?:(?<!\bis )it|its|they|them|their)\b|\bis it\b(?! (?:possible|ok|true))"
    r"|\b(?:this|that|these|those)(?: one)?\W*$|\b(?:this|that) (?:mean|one)|它|这个|那个"
)
_ASKS = re.compile(r"(?i)\b(?:how|what|why|when|where|which|who|can|is|are|does|do)\b|怎|什么|如何|哪|多|吗")
# What a follow-up can swap: a code, a number, a lone capital, a name.
_KINDS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"\b[A-Za-z]+[-_]?\d[\w-]*",
        r"\b\d+\b",
        r"(?<!^)\b[A-HJ-Z]\b|^[B-HJ-Z]\b|^A$",
        r"(?<!^)\b[A-Z]\w+|^[A-Z]\w+$",
    )
]


def leans_on_history(question: str) -> bool:
    return bool(_ELLIPSIS.match(question) or _PRONOUN.search(question))


def resolve(question: str, previous: str) -> str:
    ellipsis = _ELLIPSIS.match(question)
    if ellipsis and not _ASKS.search(fragment := ellipsis["en"] or ellipsis["zh"]):
        return _swap(fragment, previous)
    # In a longer question, "it" has something of its own to stand for.
    if not _PRONOUN.search(question) or codes(question) or len(terms(question)) > 2:
        return question
    subject = _KINDS[0].findall(previous) or re.findall(r"(?i:\b[a-z]+) [A-HJ-Z]\b", previous)
    if not subject and (
        noun := re.findall(r"(?i)\b(?:the|my|an?) ((?:(?!(?:is|of|on|in|to|for)\b)[\w-]+ ?)+)", previous)
    ):
        subject = noun[:1]
    return f"{question} ({', '.join(subject).strip() or previous})"


def _swap(fragment: str, previous: str) -> str:
    for kind in _KINDS:
        if (new := kind.search(fragment)) and (old := list(kind.finditer(previous))):
            # Of several, the one that looks most like it.
            slot = max(reversed(old), key=lambda match: match[0][:2].lower() == new[0][:2].lower())
            return previous[: slot.start()] + new[0] + previous[slot.end() :]
    # Otherwise it stands in for whatever the earlier question named last.
    if slot_words := re.fullmatch(r"(?i)(.*\b)(?:the|my|an?) [\w -]+(\W*)", previous):
        return f"{slot_words[1]}{fragment}{slot_words[2]}"
    return f"{fragment}: {previous}"
