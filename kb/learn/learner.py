"""Recalls the lessons near a question, and applies them to a search's candidates."""

import threading
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from sqlmodel import select

from askloop.kb.codes import codes_differ
from askloop.kb.embed.model import Model, Vectors, unit
from askloop.kb.learn.boost import Neighbourhood, boosts
from askloop.kb.learn.lessons import Credit
from askloop.kb.learn.memory import Lesson, Memory
from askloop.kb.rewording import SAME, sameness
from askloop.kb.search.hits import Hit, load_hits
from askloop.kb.search.query import Query
from askloop.kb.search.within import best_passage
from askloop.store.database import Database
from askloop.store.state import Revisions
from askloop.store.tables import Passage

NEIGHBOURS = 80
LEAST_CLOSENESS = 0.3
FIX_WEIGHT = 1.5
PRIOR_USERS = 20  # until there are about this many, the typical question is mostly the model's own centre


@dataclass
class Taught:
    boosts: dict[tuple[object, ...], float] = field(default_factory=dict)  # by topic
    approval: dict[tuple[object, ...], float] = field(default_factory=dict)
    pinned: int | None = None  # the passage that a moderator gave for this very question
    lessons: int = 0


@dataclass
class Recalled:
    query: Query
    model: Model
    centre: Vectors
    lessons: list[tuple[Lesson, Vectors]] = field(default_factory=list)
    credited: list[list[tuple[Hit, float]]] = field(default_factory=list)  # for each lesson
    hits: dict[int, Hit] = field(default_factory=dict)

    def teach(self, hits: list[Hit], scores: dict[int, float], vectors: dict[int, Vectors]) -> Taught:
        if not self.lessons:
            return Taught()
        best = {
            hit.topic: hit.id for hit in sorted(hits, key=lambda hit: scores[hit.id]) if hit.id in vectors
        }
        columns = {topic: column for column, topic in enumerate(best)}
        approved, rejected = np.zeros((2, len(self.lessons), len(best)), np.float32)
        for row, ((lesson, _), credited) in enumerate(zip(self.lessons, self.credited, strict=True)):
            table = rejected if lesson.verdict == "bad" else approved
            for hit, share in credited:
                if (column := columns.get(hit.topic)) is not None:
                    table[row, column] += share * (FIX_WEIGHT if lesson.verdict == "fix" else 1)

        questions = np.array([vector for _, vector in self.lessons])
        passages = np.array([vectors[id] for id in best.values()])
        boost, approval = boosts(
            Neighbourhood(
                question=unit(self.query.vector - self.centre),
                lessons=unit(questions - self.centre),
                topics=unit(passages - self.centre),
                scores=np.array([scores[id] for id in best.values()], np.float32),
                fit=self.model.closeness(questions @ passages.T),
                approved=approved,
                rejected=rejected,
                missed=np.array([lesson.missed for lesson, _ in self.lessons], np.float32),
            )
        )
        by_topic = (dict(zip(best, values.tolist(), strict=True)) for values in (boost, approval))
        return Taught(next(by_topic), next(by_topic), self._pinned(), len(self.lessons))

    def _pinned(self) -> int | None:
        fixes = [
            (round(sameness(self.query.text, lesson.question, closeness), 2), lesson.id, credited[0][0].id)
            for (lesson, vector), credited in zip(self.lessons, self.credited, strict=True)
            if lesson.verdict == "fix"
            and (closeness := self.model.closeness(float(vector @ self.query.vector))) > 0.8
        ]
        score, _, passage = max(fixes, default=(0, 0, None))  # of equals, the newest
        return passage if score >= SAME else None


class Learner:
    """Its methods block."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._memories: dict[tuple[int, str], Memory] = {}
        self._lock = threading.Lock()
        self._relocated: tuple[int, dict[tuple[int, Credit], int | None]] = (0, {})

    def catch_up(self, model: Model, kbs: list[int], state: Revisions) -> list[Memory]:
        with self._lock:
            for kb_id in kbs:
                if (kb_id, model.name) not in self._memories:
                    self._memories[kb_id, model.name] = Memory(self._db, kb_id, model)
                self._memories[kb_id, model.name].catch_up(state.lessons)
            return [self._memories[kb_id, model.name] for kb_id in kbs]

    def recall(self, query: Query, model: Model, kbs: list[int], state: Revisions) -> Recalled:
        memories = self.catch_up(model, kbs, state)
        with self._lock:
            near = [pair for memory in memories for pair in memory.near(query.vector, NEIGHBOURS)]
            typical = PRIOR_USERS * model.centre + sum(memory.typical for memory in memories)
            centre = typical / (PRIOR_USERS + sum(memory.users for memory in memories))
        recalled = Recalled(query, model, centre.astype(np.float32))
        if not near:
            return recalled
        closeness: Vectors = model.closeness(np.array([vector for _, vector in near]) @ query.vector)
        order = [i for i in np.argsort(-closeness, kind="stable").tolist() if closeness[i] > LEAST_CLOSENESS]
        near = [
            near[i]
            for n, i in enumerate(order)
            if n < NEIGHBOURS or (near[i][0].verdict == "fix" and closeness[i] > 0.8)
        ]
        # A moderator's word on a question replaces the votes on it.
        settled = {lesson.question for lesson, _ in near if lesson.verdict == "fix"}
        near = [pair for pair in near if pair[0].verdict == "fix" or pair[0].question not in settled]
        if query.codes:
            near = [pair for pair in near if not codes_differ(query.text, pair[0].question)]

        ids = {self._current(lesson, credit, state) for lesson, _ in near for credit in lesson.credit}
        recalled.hits = load_hits(self._db, {id for id in ids if id})
        for lesson, vector in near:
            credited = []
            for credit in lesson.credit:
                id = self._current(lesson, credit, state)
                if id not in recalled.hits and (lesson.id, credit) not in self._relocated[1]:
                    id = self._relocated[1][lesson.id, credit] = _relocate(
                        self._db, model, lesson, vector, credit
                    )
                    recalled.hits |= load_hits(self._db, [id] if id else [])
                if id in recalled.hits:
                    credited.append((recalled.hits[id], credit.share))
            if credited:
                recalled.lessons.append((lesson, vector))
                recalled.credited.append(credited)
        return recalled

    def _current(self, lesson: Lesson, credit: Credit, state: Revisions) -> int | None:
        if self._relocated[0] < state.passages:
            self._relocated = state.passages, {}
        return self._relocated[1].get((lesson.id, credit), credit.passage_id)


def _relocate(db: Database, model: Model, lesson: Lesson, vector: Vectors, credit: Credit) -> int | None:
    """Find a passage that a re-ingest replaced. A vote follows its heading; a fix, its document."""
    with db.engine.connect() as connection:
        if (
            credit.passage_id
            and connection.execute(select(Passage.id).filter_by(id=credit.passage_id)).first()
        ):
            return None  # it was disabled or deleted on purpose
        find = partial(best_passage, connection, model, lesson.question, vector, credit.document_id)
        return (find(credit.heading) if credit.passage_id else None) or (
            find(None) if lesson.verdict == "fix" else None
        )
