"""An estimate, from 0 to 1, that the top passage answers the question.

A logistic model over a few signs. Its weights start from the fit of `benchmarks/calibrate.py`.
"""

import math
import re
from typing import NamedTuple

from askloop.config.language import has_chinese
from askloop.kb.rewording import contrasts
from askloop.kb.search.hits import Hit
from askloop.kb.search.query import Query
from askloop.kb.search.searcher import Ranking
from askloop.kb.terms import light_terms, terms
from askloop.kb.text import fold, sentences

RIVALS = 5
UNRELATED = 0.34  # unrelated passages score up to this. A lead over less than that shows nothing.
LIGHT_WEIGHT = 0.25


class Signs(NamedTuple):
    bias: float
    closeness: float
    lead: float  # over the next five topics, as a square root
    margin: float  # over the next one
    support: float  # the share of the question's words that one sentence holds
    size: float  # the logarithm of the number of passages: among more, a chance match is likelier


WEIGHTS = Signs(bias=-2.35, closeness=1.7, lead=4.75, margin=3.85, support=1.0, size=-0.48)
APPROVAL_WEIGHT = 1.0


def confidence(ranking: Ranking) -> float:
    if not ranking.hits:
        return 0
    top = ranking.hits[0]
    logit = sum(weight * sign for weight, sign in zip(WEIGHTS, signs(ranking), strict=True))
    logit += APPROVAL_WEIGHT * ranking.taught.approval.get(top.topic, 0)
    estimate = 1 / (1 + math.exp(-max(logit, -30)))
    if top.id == ranking.taught.pinned:
        return max(estimate, 0.95)
    if misses_a_code(ranking.query, [top]):
        return min(estimate, 0.1)
    return min(estimate, 0.55) if estimate > 0.55 and _names_another(ranking.query, top) else estimate


def _names_another(query: Query, top: Hit) -> bool:
    """Bitcoin, where the passage has PayPal; sick leave, where it has annual leave."""
    text = f"{top.document}\n{top.text}"
    if has_chinese(text) or query.synonyms:
        return False
    names = re.findall(r"(?<=[a-z] )(?:[A-Z][a-z]\w+|[B-HJ-Z])\b", query.text)
    held = set(terms(text))
    return any(not held.issuperset(terms(name)) for name in names) or contrasts(query.text, text)


def misses_a_code(query: Query, hits: list[Hit]) -> bool:
    """Whether these passages are about a neighbour of a code that was asked for, and not about it."""
    text = fold("\n".join(hit.text for hit in hits)) if query.codes else ""
    return any(code.is_mistaken_for_one_in(text) for code in query.codes)


def signs(ranking: Ranking) -> Signs:
    top, wanted = ranking.hits[0], ranking.query.wanted
    heading = set(terms(top.heading))
    # A row or an FAQ entry is one statement, however many lines it has.
    statements = [heading.union(terms(part)) for part in ([top.body] if top.quote else sentences(top.body))]
    held = heading.union(*statements)

    rivals = [max(score, UNRELATED) for score in [*_rivals(ranking, held), *[0.0] * RIVALS][:RIVALS]]
    score, closeness = ranking.evidence[top.id], ranking.closeness[top.id]

    weights = {term: LIGHT_WEIGHT if term in light_terms() else 1 for term in wanted}
    total = sum(weights.values()) or 1
    found = max(sum(weights[term] for term in wanted if not wanted[term].isdisjoint(s)) for s in statements)
    # Words in a script that the passage does not use cannot be found in it, nor add to its lead.
    unfound = (term for term in wanted if wanted[term].isdisjoint(held))
    foreign = sum(weights[term] for term in unfound if _is_foreign(term, ranking.query, top)) / total
    return Signs(
        bias=1,
        closeness=closeness + 0.1 * foreign,
        lead=math.sqrt(max(score - sum(rivals) / RIVALS, 0) * (1 + foreign)),
        margin=score - rivals[0],
        support=found / total + foreign * min(1, max(0, 2 * closeness - 0.4)),
        size=math.log(min(max(ranking.passages, 8), 2000)),  # the range that it was fitted on
    )


def _is_foreign(term: str, query: Query, top: Hit) -> bool:
    if has_chinese(term):
        return not has_chinese(top.text)
    return term.isalpha() and has_chinese(top.text) and not has_chinese(query.text)


def _rivals(ranking: Ranking, held: set[str]) -> list[float]:
    """The scores of the next topics. A copy of a passage is no rival to it."""
    top = ranking.hits[0]
    topics, digests, scores = {top.topic}, {top.digest}, list[float]()
    for hit in sorted(ranking.hits, key=lambda hit: -ranking.evidence[hit.id]):
        if hit.topic not in topics and hit.digest not in digests and not _says_the_same(hit, held, ranking):
            scores.append(ranking.evidence[hit.id])
            if len(scores) == RIVALS:
                break
        topics.add(hit.topic)
        digests.add(hit.digest)
    return scores


def _says_the_same(hit: Hit, held: set[str], ranking: Ranking) -> bool:
    """As the top hit, in another document: the same manual in another edition or format."""
    top = ranking.hits[0]
    if (
        hit.document_id == top.document_id
        or max(abs(scores[hit.id] - scores[top.id]) for scores in (ranking.closeness, ranking.evidence))
        > 0.08
    ):
        return False  # which spares reading it
    own = set(terms(hit.text))
    return len(own & held) > 0.8 * max(min(len(own), len(held)), 0.5 * max(len(own), len(held)))
