"""What an answer, or the passages behind it, must satisfy. Each check returns what is wrong."""

import re
from collections.abc import Iterator

from askloop.audit.bank import Entry
from askloop.config.settings import Audit
from askloop.kb.answer.pipeline import Draft
from askloop.kb.answer.quote import quote
from askloop.kb.embed.model import Model
from askloop.kb.rewording import NEGATIONS
from askloop.kb.search.hits import Hit
from askloop.kb.search.retriever import Found
from askloop.kb.terms import terms
from askloop.kb.text import fold, sentences

_NUMBER = re.compile(r"(?<![\d.])\d+(?:\.\d+)?")


def holds(text: str, phrase: str) -> bool:
    """Whatever the case, width or spacing. "24 V" is not in "124 V", nor "ABB" in "cabbage"."""
    pieces = re.findall(r"[a-z]+|\d+|\S", fold(phrase))
    if not pieces:
        return True
    before = r"(?<!\d)(?<!\d\.)" if pieces[0].isdigit() else "(?<![a-z])" if pieces[0].isascii() else ""
    after = (
        r"(?!\.?\d)" if pieces[-1].isdigit() else "(?:e?s|e?d|ing)?(?![a-z])" if pieces[-1].isascii() else ""
    )
    return bool(re.search(before + r"\s*".join(map(re.escape, pieces)) + after, fold(text)))


def check_retrieval(entry: Entry, found: Found, has_llm: bool) -> Iterator[str]:
    """A language model reads every hit and judges for itself. Without one, the top hit is the answer."""
    confident = bool(found.hits) and found.confidence >= found.assistant.options.decline_below
    if entry.decline:
        if found.curated or (confident and not has_llm):
            yield "answered, but must decline"
        return
    if found.curated:
        yield from _check_words(entry, found.curated.fix.answer or "")
        return
    if not (confident or (has_llm and found.hits)):
        yield f"not answered (confidence {found.confidence:.2f})"
    used = found.hits if has_llm else found.hits[:1]
    yield from _check_source(entry, used)
    if used:
        top = f"{used[0].heading}\n{quote(used[0], found.ranking.query)}"
        text = "\n".join(hit.text for hit in used) if has_llm else top
        yield from _check_words(entry, text, top)
        yield from _check_numbers(entry.reference, text)


def check_answer(entry: Entry, draft: Draft, settings: Audit, model: Model) -> Iterator[str]:
    """Blocks."""
    if entry.decline:
        yield from ["answered, but must decline"] * draft.answered
        return
    if not draft.answered:
        yield f"not answered (confidence {draft.confidence:.2f})"
        yield from _check_source(entry, draft.sources)
        return
    cited = [hit for hit in draft.sources if hit.cited]
    if not draft.curated_in:
        yield from _check_source(entry, cited)
    # The asker reads the cited headings too, but a file's name is no part of the answer.
    yield from _check_words(entry, "\n".join([draft.body, *(hit.heading for hit in cited)]))
    least = settings.min_length if entry.min_length is None else entry.min_length
    if len(draft.body) < least:
        yield f"shorter than {least} characters"
    if entry.reference:
        yield from _check_reference(entry.reference, draft.body, settings, model)


def _check_source(entry: Entry, hits: list[Hit]) -> Iterator[str]:
    wanted = "/" + fold(entry.document).replace("\\", "/")
    names = ["/" + fold(hit.document) for hit in hits]
    if entry.document and not any(
        name.endswith(wanted) or name.rpartition(".")[0].endswith(wanted) for name in names
    ):
        yield f"expected {entry.document}, found {hits[0].document if hits else 'nothing'}"


def _check_words(entry: Entry, text: str, shown: str | None = None) -> Iterator[str]:
    yield from (f'lacks "{word}"' for word in entry.keywords if not holds(text, word))
    yield from (f'has the forbidden "{word}"' for word in entry.forbidden if holds(shown or text, word))


def _check_numbers(reference: str, text: str) -> Iterator[str]:
    wanted, stated = (
        _NUMBER.findall(re.sub(r"(?<=\d),(?=\d{3})", "", fold(side))) for side in (reference, text)
    )
    if stated and (missing := [number for number in dict.fromkeys(wanted) if number not in stated]):
        yield f"lacks {', '.join(missing)} from the reference answer"


def _check_reference(reference: str, answer: str, settings: Audit, model: Model) -> Iterator[str]:
    # Neither a changed value nor a "not" moves a vector much.
    yield from _check_numbers(reference, answer)
    wanted = set(terms(reference))
    closest = max((set(terms(sentence)) for sentence in sentences(answer)), key=lambda own: len(wanted & own))
    if (
        wanted - NEGATIONS <= closest
        and wanted.isdisjoint(NEGATIONS) != closest.isdisjoint(NEGATIONS)
        and len(closest) <= len(wanted) + 2
    ):
        yield "says the opposite of the reference answer"
    if len(wanted.intersection(terms(answer))) < 0.8 * len(wanted):  # a long quote may hold a short reference
        first, second = model.passages([reference, answer])
        if (closeness := model.closeness(float(first @ second))) < settings.reference_closeness:
            yield f"far from the reference answer (closeness {closeness:.2f})"
