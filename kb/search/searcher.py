"""Ranks passages by meaning, keywords, exact codes and feedback. Written once, above any index."""

from dataclasses import dataclass, field
from functools import lru_cache
from heapq import nlargest

import numpy as np

from askloop.kb.assistants import KEYWORD_WEIGHT, Assistant, Options
from askloop.kb.embed.loading import Models
from askloop.kb.embed.model import Model, Vectors
from askloop.kb.index.indexes import Indexes
from askloop.kb.learn.learner import Learner, Taught
from askloop.kb.search.hits import Hit, load_hits
from askloop.kb.search.query import Query, prepare
from askloop.kb.search.synonyms import Synonyms
from askloop.kb.terms import light_terms, terms
from askloop.kb.text import fold
from askloop.store.database import Database
from askloop.store.state import Revisions

# Scores are in units of `Model.closeness`.
CODE_BONUS = 0.4
NUMBER_BONUS = 0.1
DEFINITION_BONUS = 0.2
HEADING_BONUS = 0.2  # for a section whose heading is the question
EMBEDDED_ON_DEMAND = 3


@dataclass
class Ranking:
    query: Query
    model: Model
    hits: list[Hit]  # every candidate, best first
    # By passage. The same under every mode and fusion, so that confidence has one scale.
    closeness: dict[int, float] = field(default_factory=dict)
    evidence: dict[int, float] = field(default_factory=dict)
    taught: Taught = field(default_factory=Taught)
    passages: int = 0  # in the KBs that were searched
    incomplete: bool = False  # some candidates still lack their vectors


class Searcher:
    def __init__(
        self, db: Database, models: Models, indexes: Indexes, synonyms: Synonyms, learner: Learner
    ) -> None:
        self._db = db
        self._models = models
        self._indexes = indexes
        self._synonyms = synonyms
        self._learner = learner

    def rank(self, text: str, assistant: Assistant, state: Revisions, limit: int) -> Ranking:
        """Blocks."""
        options, model = assistant.options, self._models.get(state.model)
        query = prepare(text, model, self._synonyms.expand(text, assistant.id, state.fixes))
        recalled = self._learner.recall(query, model, list(assistant.kbs) if options.learning else [], state)
        size = max(options.candidates, limit)

        bm25: dict[int, float] = {}
        vectors: dict[int, Vectors] = {}
        passages = 0
        for kb_id in assistant.kbs:
            index = self._indexes.get(kb_id, state)
            matching = index.matching(query.keywords, 4 * size)
            bm25 |= matching
            passages += index.size()
            vectors |= index.nearest(query.expanded, size, [*_best(matching, size), *recalled.hits])

        closeness = _closeness(model, query, vectors)
        least = min(closeness.values(), default=0)
        rough = {id: closeness.get(id, least) + KEYWORD_WEIGHT * bm25.get(id, 0) for id in closeness | bm25}
        default_mix = options.mode == "hybrid" and options.keyword_weight == KEYWORD_WEIGHT
        chosen = {*_best(rough, size), *_best(bm25, size // 3 if default_mix else size)}
        chosen.update(() if default_mix else _best(closeness, size))
        found = load_hits(self._db, chosen.difference(recalled.hits)) | recalled.hits
        hits = [found[id] for id in sorted(found) if found[id].kb_id in assistant.kbs]

        # While vectors are filling in, the best keyword matches cannot wait for theirs.
        lacking = sorted((hit for hit in hits if hit.id not in vectors), key=lambda hit: -bm25.get(hit.id, 0))
        if urgent := lacking[:EMBEDDED_ON_DEMAND]:
            fresh = dict(
                zip((hit.id for hit in urgent), model.passages([hit.text for hit in urgent]), strict=True)
            )
            vectors |= fresh
            closeness |= (embedded := _closeness(model, query, fresh))
            closeness |= {hit.id: min(embedded.values()) for hit in lacking[len(urgent) :]}

        topical = frozenset(query.wanted) - light_terms() or None
        exact = {
            hit.id: _exact_match(query, hit) + HEADING_BONUS * (topical == _title(hit.heading))
            for hit in hits
        }
        evidence = {h.id: closeness[h.id] + KEYWORD_WEIGHT * bm25.get(h.id, 0) + exact[h.id] for h in hits}
        taught = recalled.teach(hits, evidence, vectors)
        _fuse(hits, closeness, bm25, options)
        for hit in hits:
            hit.keyword += exact[hit.id] if options.mode != "vector" and options.keyword_weight else 0
            hit.feedback = taught.boosts.get(hit.topic, 0)
            hit.score = hit.vector + hit.keyword + hit.feedback
            evidence[hit.id] += hit.feedback
        if options.mode == "keyword":
            hits = [hit for hit in hits if hit.id in bm25 or hit.feedback > 0]
        hits.sort(key=lambda hit: -hit.score)
        _pin(hits, taught)
        return Ranking(query, model, _distinct(hits), closeness, evidence, taught, passages, bool(lacking))


def _best(scores: dict[int, float], limit: int) -> list[int]:
    return nlargest(limit, scores, key=scores.__getitem__)


def _closeness(model: Model, query: Query, vectors: dict[int, Vectors]) -> dict[int, float]:
    if not vectors:
        return {}
    cosines: Vectors = np.array(list(vectors.values())) @ query.expanded
    return dict(zip(vectors, model.closeness(cosines).tolist(), strict=True))


@lru_cache(maxsize=4096)
def _title(heading: str) -> frozenset[str]:
    return frozenset(terms(heading.rpartition(" > ")[2].lstrip("0123456789. "))) - light_terms()


def _exact_match(query: Query, hit: Hit) -> float:
    if not query.codes:
        return 0
    text = fold(hit.text)
    found = [code for code in query.codes if code.is_in(text)]
    bonus = sum(NUMBER_BONUS if code.is_number else CODE_BONUS for code in found)
    return (bonus + DEFINITION_BONUS * sum(code.defined_at(text) is not None for code in found)) / len(
        query.codes
    )


def _fuse(hits: list[Hit], closeness: dict[int, float], bm25: dict[int, float], options: Options) -> None:
    weight = options.keyword_weight
    if options.fusion == "rank":
        closeness, bm25, weight = _reciprocal(closeness), _reciprocal(bm25), weight / KEYWORD_WEIGHT
    for hit in hits:
        hit.vector = closeness[hit.id] if options.mode != "keyword" else 0
        hit.keyword = weight * bm25.get(hit.id, 0) if options.mode != "vector" else 0


def _reciprocal(scores: dict[int, float]) -> dict[int, float]:
    """Reciprocal rank fusion with its usual constant, scaled so that first place scores 1."""
    return {id: 61 / (60 + rank) for rank, id in enumerate(_best(scores, len(scores)), 1)}


def _pin(hits: list[Hit], taught: Taught) -> None:
    """Where a moderator has settled this very question, nothing outranks their word."""
    if (pinned := next((hit for hit in hits if hit.id == taught.pinned), None)) and pinned is not hits[0]:
        lift = hits[0].score - pinned.score + 0.01
        pinned.feedback, pinned.score = pinned.feedback + lift, pinned.score + lift
        hits.sort(key=lambda hit: -hit.score)


def _distinct(hits: list[Hit]) -> list[Hit]:
    """A passage that stands twice in a document is shown once."""
    first: dict[tuple[int, str], Hit] = {}
    for hit in hits:
        first.setdefault((hit.document_id, hit.digest), hit)
    return list(first.values())
