"""An estimate, from 0 to 1, that the top passage answers the question.

A logistic model over a few signs. `benchmarks/calibrate.py` fits its weights.
"""

import math
from typing import NamedTuple

from askloop.config.language import has_chinese
from askloop.kb.search.hits import Hit
from askloop.kb.search.query import Query
from askloop.kb.search.searcher import Ranking
from askloop.kb.terms import terms
from askloop.kb.text import fold, sentences

RIVALS = 5
UNRELATED = 0.3  # the score of a rival that a tiny KB lacks


class Signs(NamedTuple):
    bias: float
    closeness: float
    lead: float  # over the next topics
    support: float  # the share of the question's words that one sentence holds


WEIGHTS = Signs(bias=-5.6, closeness=2.2, lead=6.6, support=3.3)
APPROVAL_WEIGHT = 1.5


def confidence(ranking: Ranking) -> float:
    if not ranking.hits:
        return 0
    top = ranking.hits[0]
    logit = sum(weight * sign for weight, sign in zip(WEIGHTS, signs(ranking), strict=True))
    logit += APPROVAL_WEIGHT * ranking.taught.approval.get(top.topic, 0)
    estimate = 1 / (1 + math.exp(-max(logit, -30)))
    if top.id == ranking.taught.pinned:
        return max(estimate, 0.95)
    return min(estimate, 0.1) if misses_a_code(ranking.query, [top]) else estimate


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

    rivals = _rivals(ranking, held)
    rivals += [min([UNRELATED, *rivals])] * (RIVALS - len(rivals))
    closeness, lead = ranking.closeness[top.id], ranking.evidence[top.id] - sum(rivals) / RIVALS

    found = max(sum(not forms.isdisjoint(statement) for forms in wanted.values()) for statement in statements)
    # Words in a script that the passage does not use cannot be found in it, nor can they add to its lead.
    foreign = sum(
        forms.isdisjoint(held) and _is_foreign(term, ranking, top) for term, forms in wanted.items()
    )
    share = foreign / max(len(wanted), 1)
    support = found / max(len(wanted), 1) + share * min(1, max(0, 2 * closeness - 0.4))
    return Signs(1, closeness + 0.1 * share, lead * (1 + share), support)


def _is_foreign(term: str, ranking: Ranking, top: Hit) -> bool:
    if has_chinese(term):
        return not has_chinese(top.text)
    return term.isalpha() and has_chinese(top.text) and not has_chinese(ranking.query.text)


def _rivals(ranking: Ranking, held: set[str]) -> list[float]:
    """The scores of the next topics. A copy of a passage is no rival to it."""
    top = ranking.hits[0]
    topics, digests, scores = {top.topic}, {top.digest}, []
    for hit in sorted(ranking.hits, key=lambda hit: -ranking.evidence[hit.id]):
        if hit.digest in digests or (
            hit.document_id != top.document_id and _says_the_same(hit, held, ranking)
        ):
            if hit.digest == top.digest or hit.digest not in digests:
                topics.add(hit.topic)
        elif hit.topic not in topics:
            scores.append(ranking.evidence[hit.id])
            if len(scores) == RIVALS:
                break
        digests.add(hit.digest)
    return scores


def _says_the_same(hit: Hit, held: set[str], ranking: Ranking) -> bool:
    if abs(ranking.closeness[hit.id] - ranking.closeness[ranking.hits[0].id]) > 0.1:
        return False  # spares reading it
    own = set(terms(hit.text))
    return len(own & held) > 0.8 * len(own | held)
