"""What an answer, or the passages behind it, must satisfy. Each check returns what is wrong."""

import re
from collections.abc import Iterator

from askloop.audit.bank import Entry
from askloop.config.settings import Audit
from askloop.kb.answer.pipeline import Draft
from askloop.kb.embed.model import Model
from askloop.kb.search.hits import Hit
from askloop.kb.search.retriever import Found
from askloop.kb.terms import terms
from askloop.kb.text import fold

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
    yield from _check_words(entry, "\n".join(hit.text for hit in used), "".join(hit.text for hit in used[:1]))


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


def _check_reference(reference: str, answer: str, settings: Audit, model: Model) -> Iterator[str]:
    # A changed value barely moves a vector.
    stated = set(_NUMBER.findall(fold(answer)))
    if stated and (
        missing := [number for number in _NUMBER.findall(fold(reference)) if number not in stated]
    ):
        yield f"lacks {', '.join(dict.fromkeys(missing))} from the reference answer"
    wanted = set(terms(reference))
    if len(wanted.intersection(terms(answer))) < 0.8 * len(wanted):  # a long quote may hold a short reference
        first, second = model.passages([reference, answer])
        if (closeness := model.closeness(float(first @ second))) < settings.reference_closeness:
            yield f"far from the reference answer (closeness {closeness:.2f})"
