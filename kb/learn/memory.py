"""One KB's lessons, in memory, found by the question that they were given on."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sqlmodel import col, select

from askloop.kb.catalog import batches
from askloop.kb.embed.model import Model, Vectors
from askloop.kb.embed.stored import question_vectors
from askloop.kb.index.matrix import Matrix
from askloop.kb.learn.lessons import Credit
from askloop.store import tables
from askloop.store.database import Database


class Lesson(NamedTuple):
    id: int
    user: str
    question: str
    verdict: str
    missed: bool
    credit: tuple[Credit, ...]


class Memory:
    """Not thread-safe."""

    def __init__(self, db: Database, kb_id: int, model: Model) -> None:
        self._db = db
        self._kb_id = kb_id
        self._model = model
        self._revision = 0
        self._lessons: dict[int, Lesson] = {}
        # Apart, so that no number of votes can crowd out a fix.
        self._votes, self._fixes = Matrix(), Matrix()
        self._by_user: dict[str, tuple[int, Any]] = {}  # how many questions, and their sum
        self.typical: Any = 0.0  # the sum, over users, of each one's mean question

    @property
    def users(self) -> int:
        return len(self._by_user)

    def catch_up(self, revision: int) -> None:
        if revision <= self._revision:
            return
        row = tables.Lesson
        query = select(row.id, row.user, row.question, row.verdict).add_columns(
            col(row.missed), col(row.credit)
        )
        with self._db.engine.connect() as connection:
            changed = connection.execute(
                query.where(col(row.kb_id) == self._kb_id, col(row.revision) > self._revision)
            ).all()
        for rows in batches(changed, 5000):
            self._forget([self._lessons[row.id] for row in rows if row.id in self._lessons])
            self._learn(
                [Lesson._make([*row[:5], tuple(map(Credit._make, row.credit))]) for row in rows if row.credit]
            )
        self._revision = revision

    def near(self, vector: Vectors, limit: int) -> list[tuple[Lesson, Vectors]]:
        """The nearest fixes and votes. Of one user's votes on the same passages, only the nearest counts."""
        votes: dict[tuple[object, ...], int] = {}
        for reach in (2 * limit, 50 * limit):  # the second only when a few users have voted very often
            ids = self._votes.nearest(vector, reach)
            for lesson in map(self._lessons.__getitem__, ids):
                votes.setdefault((lesson.user, lesson.credit[0].passage_id), lesson.id)
                if len(votes) == limit:
                    break
            if len(votes) == limit or len(ids) < reach:
                break
        return [
            *self._paired(self._fixes, self._fixes.nearest(vector, limit)),
            *self._paired(self._votes, list(votes.values())),
        ]

    def _paired(self, matrix: Matrix, ids: list[int]) -> Iterator[tuple[Lesson, Vectors]]:
        return zip(map(self._lessons.__getitem__, ids), matrix.get(ids), strict=True)

    def _learn(self, lessons: list[Lesson]) -> None:
        for matrix, own in self._by_matrix(lessons):
            vectors = question_vectors(self._db, self._model, [lesson.question for lesson in own])
            matrix.add([lesson.id for lesson in own], vectors)
            for lesson, vector in zip(own, vectors, strict=True):
                self._lessons[lesson.id] = lesson
                self._count(lesson.user, vector, 1)

    def _forget(self, lessons: list[Lesson]) -> None:
        for matrix, own in self._by_matrix(lessons):
            for lesson, vector in self._paired(matrix, [lesson.id for lesson in own]):
                self._count(lesson.user, vector, -1)
            matrix.remove(self._lessons.pop(lesson.id).id for lesson in own)

    def _by_matrix(self, lessons: list[Lesson]) -> Iterator[tuple[Matrix, list[Lesson]]]:
        for matrix in (self._votes, self._fixes):
            if own := [lesson for lesson in lessons if (lesson.verdict == "fix") == (matrix is self._fixes)]:
                yield matrix, own

    def _count(self, user: str, vector: Vectors, step: int) -> None:
        count, total = self._by_user.pop(user, (0, 0.0))
        if count:
            self.typical = self.typical - total / count
        if count := count + step:
            total = total + step * vector.astype(np.float64)  # sums of float16 values are exact in this
            # The sum of one vector is exact in float16, which takes a quarter of the space.
            self._by_user[user] = count, total if count > 1 else total.astype(np.float16)
            self.typical = self.typical + total / count
