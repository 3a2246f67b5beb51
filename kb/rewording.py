"""Decides whether two questions ask the same thing."""

import re
from collections.abc import Iterator

from askloop.config.language import detect, has_chinese
from askloop.kb.codes import codes
from askloop.kb.terms import light_terms, terms
from askloop.kb.text import fold

LIKELY = 0.76
SURE = 0.86
SAME = 1.0

NEGATIONS = {"not", "no", "off", "never", "without", "不", "没", "没有", "无", "未"}
_DIRECTION = re.compile(r"^(?:un|dis|de|en|in|im|ex|up|down)(?=...)")
_FILLER = {"do", "does", "can", "could", "should", "the", "my", "please"}


def sameness(question: str, known: str, closeness: float) -> float:
    """How surely `question` rewords `known`, to be held against LIKELY, SURE and SAME."""
    if closeness < LIKELY - 0.15 or _differ(question, known):
        return 0
    if detect(question) != detect(known):
        return closeness + 0.15  # a translation shares no words, and always lies a little further off
    wanted, asked = _words(known), _words(question)
    return closeness + 0.15 * len(wanted & asked) / max(len(wanted), 1)


def contrasts(question: str, text: str) -> bool:
    """Whether the text is about another of the kind: annual leave, where sick leave was asked."""
    asked, held = set(terms(question)), set(terms(text))
    kinds = {head for modifier, head in _compounds(question) if modifier not in held}
    return any(head in kinds and modifier not in asked for modifier, head in _compounds(text))


def _compounds(text: str) -> Iterator[tuple[str, str]]:
    """Pairs of topical words with nothing between them."""
    for pair in re.finditer(r"\b([a-z]{3,}) (?=([a-z]{3,})\b)", fold(text)):
        stems = terms(f"{pair[1]} {pair[2]}")
        if len(stems) == 2 and light_terms().isdisjoint(stems):
            yield stems[0], stems[1]


def _words(text: str) -> set[str]:
    """Chinese goes by character: a short question is segmented one way, and its rewording another."""
    return {word for term in terms(text) for word in (term if has_chinese(term) else [term])}


def _differ(first: str, second: str) -> bool:
    """Differences that matter much, and move a vector little."""
    one, other = fold(first), fold(second)
    # A code in the known question must be asked again. A new one may only add detail, such as a product.
    if any(
        not (code.is_in(one) or code.parts[-1] in {c.parts[0] for c in codes(one)}) for code in codes(other)
    ):
        return True
    if not codes(other) and any(not code.is_number for code in codes(one)):
        return True
    ours, theirs = set(terms(first)), set(terms(second))
    added, dropped = ours - theirs, theirs - ours
    if (added or dropped) and (added | dropped) <= NEGATIONS:
        return len(added) != len(dropped)
    if {_DIRECTION.sub("", term) for term in added} & {_DIRECTION.sub("", term) for term in dropped}:
        return True  # enable and disable
    if contrasts(first, second):
        return True
    if all(any(map(str.isdigit, side)) for side in (added, dropped)):
        return True
    # People reword freely. The very same sentence with one word swapped asks about something else.
    words, others = (
        [w for w in re.findall(r"[a-z0-9]+|\w", text) if w not in _FILLER] for text in (one, other)
    )
    swapped = [word != swap for word, swap in zip(words, others, strict=False)]
    return len(words) == len(others) and sum(swapped) == 1 and bool(added or dropped)
