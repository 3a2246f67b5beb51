"""A question, prepared for search."""

from dataclasses import dataclass

from askloop.kb.codes import Code, codes
from askloop.kb.embed.model import Model, Vectors
from askloop.kb.index.base import Keywords
from askloop.kb.terms import pairs, terms

MOST_TERMS = 64
MOST_CODES = 8


@dataclass
class Query:
    text: str
    vector: Vectors  # of the text as it was asked: feedback is keyed on this
    expanded: Vectors  # with its synonyms
    keywords: Keywords
    wanted: dict[str, set[str]]  # each of its terms, with the terms that may stand for it
    codes: list[Code]
    synonyms: dict[str, list[str]]


def prepare(text: str, model: Model, synonyms: dict[str, list[str]]) -> Query:
    asked = terms(text)
    wanted = {term: {term} for term in list(dict.fromkeys(asked))[:MOST_TERMS]}
    others = [other for group in synonyms.values() for other in group]
    for word, group in synonyms.items():
        for term in terms(word):
            wanted.setdefault(term, set()).update(terms(" ".join(group)))
    vectors = model.questions([text, f"{text} ({', '.join(others)})"] if others else [text])
    keywords = Keywords([*wanted, *terms(" ".join(others))], pairs(asked)[:MOST_TERMS])
    return Query(text, vectors[0], vectors[-1], keywords, wanted, codes(text)[:MOST_CODES], synonyms)
