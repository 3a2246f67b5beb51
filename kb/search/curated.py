"""Answers that moderators wrote, found by rewordings of their questions."""

import threading
from dataclasses import dataclass

from sqlmodel import col, select

from askloop.kb.embed.stored import question_vectors
from askloop.kb.index.matrix import Matrix
from askloop.kb.rewording import LIKELY, SAME, SURE, sameness
from askloop.kb.search.searcher import Ranking
from askloop.kb.terms import terms
from askloop.store.database import Database
from askloop.store.state import Revisions
from askloop.store.tables import Fix


@dataclass
class Match:
    fix: Fix
    sure: bool


class Curated:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._lock = threading.Lock()
        self._loaded: dict[int, tuple[object, dict[int, Fix], Matrix]] = {}

    def match(self, ranking: Ranking, confident: bool, assistant_id: int, state: Revisions) -> Match | None:
        """`confident` says whether the documents have an answer of their own. Blocks."""
        query = ranking.query
        fixes, matrix = self._current(ranking, assistant_id, state)
        ids = matrix.nearest(query.vector, 5)
        scored = [
            (
                round(
                    sameness(
                        query.text, fixes[id].question, ranking.model.closeness(float(v @ query.vector))
                    ),
                    2,
                ),
                id,
            )
            for id, v in zip(ids, matrix.get(ids), strict=True)
        ]
        score, id = max(scored, default=(0, 0))  # of equals, the newest
        if score < LIKELY or (score < SAME and confident and _documents_know_better(ranking, fixes[id])):
            return None
        return Match(fixes[id], score >= SURE)

    def _current(
        self, ranking: Ranking, assistant_id: int, state: Revisions
    ) -> tuple[dict[int, Fix], Matrix]:
        version = state.fixes, state.model
        with self._lock:
            if assistant_id not in self._loaded or self._loaded[assistant_id][0] != version:
                with self._db.read() as session:
                    query = (
                        select(Fix)
                        .filter_by(assistant_id=assistant_id, active=True)
                        .where(col(Fix.answer).is_not(None))
                    )
                    fixes = {fix.id: fix for fix in session.exec(query)}
                matrix = Matrix()
                if fixes:
                    matrix.add(
                        list(fixes),
                        question_vectors(self._db, ranking.model, [f.question for f in fixes.values()]),
                    )
                self._loaded[assistant_id] = version, fixes, matrix
            return self._loaded[assistant_id][1:]


def _documents_know_better(ranking: Ranking, fix: Fix) -> bool:
    """The question adds words that a passage has, and the moderator did not overrule that passage."""
    top = ranking.hits[0]
    if fix.overruled == top.digest:
        return False
    added = set(ranking.query.wanted).difference(terms(fix.question))
    return not added.isdisjoint(terms(top.text))
