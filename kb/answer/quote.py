"""With no language model, the answer is the part of the best passage that holds it."""

from collections import Counter

from askloop.kb.search.hits import Hit
from askloop.kb.search.query import Query
from askloop.kb.terms import terms
from askloop.kb.text import fold, sentences, width

LENGTH = 480  # in units of `width`


def quote(hit: Hit, query: Query) -> str:
    if hit.quote:
        return hit.quote
    if "```" in hit.body:
        return hit.body
    if entry := _entry(hit.body, query):
        return entry
    if width(hit.body) <= LENGTH:
        return hit.body
    parts = sentences(hit.body)
    scores = _scores(parts, hit, query)
    if not any(scores):
        return hit.body  # found by meaning alone, or by its heading: any part of it may be the answer

    start = scores.index(max(scores))
    end, size = start + 1, width(parts[start])
    # An answer tends to follow the words that ask for it, and steps are not cut short.
    while end < len(parts) and (size + width(parts[end]) <= LENGTH or _continues(parts, end)):
        size += width(parts[end])
        end += 1
    while start and (size + width(parts[start - 1]) <= LENGTH or _continues(parts, start)):
        start -= 1
        size += width(parts[start])
    return "".join(parts[start:end]).strip()


def _entry(body: str, query: Query) -> str | None:
    """From a list of codes, the lines from the one that was asked for to the next."""
    lines = body.split("\n")
    for code in query.codes:
        if (start := code.defined_at(fold(body))) is not None:
            others = (
                i for i in range(start + 1, len(lines)) if code.is_mistaken_for_one_in(fold(lines[i][:20]))
            )
            end = next(others, None)
            if end or code.is_mistaken_for_one_in(fold("\n".join(lines[:start]))):
                return "\n".join(lines[start:end]).strip()
    return None


def _scores(parts: list[str], hit: Hit, query: Query) -> list[float]:
    heading = set(terms(hit.heading))
    wanted = [forms for forms in query.wanted.values() if forms.isdisjoint(heading)]
    matches = [
        [i for i, forms in enumerate(wanted) if not forms.isdisjoint(held)] for held in map(terms, parts)
    ]
    spread = Counter(i for found in matches for i in found)
    return [
        sum(spread[i] ** -0.5 for i in found) + 2 * sum(code.is_in(fold(part)) for code in query.codes)
        for part, found in zip(parts, matches, strict=True)
    ]


def _continues(parts: list[str], at: int) -> bool:
    """Whether cutting before this part would break into a list."""
    line = "".join(parts[: at + 1]).rstrip().rpartition("\n")[2].lstrip()
    number = line.partition(". ")[0]
    return line.startswith(("- ", "•")) or number.isdigit() or parts[at - 1].rstrip().endswith((":", "："))
