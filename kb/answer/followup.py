"""Spots a question that leans on the one before it, and makes it stand alone without a language model."""

import re

from askloop.kb.codes import codes
from askloop.kb.terms import terms
from askloop.kb.text import asks

_ELLIPSIS = re.compile(
    r"(?i)^(?:(?:and|but|ok|okay|so)\b[, ]*(?:(?:what about|how about|for|with|on|in) )?|(?:what|how) about )"
    r"(?P<en>.+?)[?？. ]*$|^(?:那么?|还有)?\s*(?P<zh>.{1,12}?)\s*呢[?？ ]*$"
)
_PRONOUN = re.compile(
    r"(?i)\b(?:(?<!\bis )it|its|they|them|their)\b|\bis it\b(?! (?:possible|ok|true))"
    r"|\b(?:this|that|these|those)(?: one)?\W*$|\b(?:this|that) (?:mean|one)|它|这个|那个"
)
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
    if ellipsis and not asks(fragment := ellipsis["en"] or ellipsis["zh"]):
        return _swap(fragment, previous)
    # In a longer question, "it" has something of its own to stand for.
    long = len(terms(question)) > 2 and not re.search(r"(?i)\b(?:its|their)\b|它的", question)
    if not _PRONOUN.search(question) or codes(question) or long:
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
    slots = (
        rf"(?i)\b\w+ {re.escape(fragment.split()[-1])}\b",  # sick leave, for annual leave
        r"(?i)\b(?:the|my|an?) (?!.*\b(?:the|my|an?) )[\w -]+(?=\W*$)",  # whatever was named last
        r"^\w+?(?=多久|多少|怎么|如何|是|有|能|可以)",  # a Chinese question's subject
    )
    for pattern in slots[" " not in fragment :]:
        if phrase := re.search(pattern, previous):
            return previous[: phrase.start()] + fragment + previous[phrase.end() :]
    return fragment
