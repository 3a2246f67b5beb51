"""The state of the KB itself, apart from any question."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta

import numpy as np
from sqlalchemy import func
from sqlmodel import Session, col, select

from askloop.audit.report import Changes, Health, Report
from askloop.kb import catalog
from askloop.kb.embed.model import Vectors, unit
from askloop.kb.embed.stored import unpack
from askloop.kb.knowledge import Knowledge
from askloop.kb.terms import terms
from askloop.review.upkeep import SOURCE_CHANGED
from askloop.store import tables
from askloop.store.database import Database
from askloop.store.state import revisions
from askloop.store.tables import Case, Document, Exchange, File, Passage, Vector, Vote, now
from askloop.store.threads import threaded

VOTES_SINCE = timedelta(days=30)
COMPARED = 2000  # the most recently changed documents are held against all the others
LISTED = 50


@threaded
def examine(db: Database, knowledge: Knowledge, previous: Report | None) -> tuple[Health, Changes]:
    state = revisions(db)
    knowledge.synonyms.refresh(state.fixes)
    with db.read() as session:
        stale = (
            select(Case)
            .join(tables.Report)
            .where(Case.status == "pending", tables.Report.reason == SOURCE_CHANGED)
        )
        unchanged = previous and previous.changes.revision == state.passages
        health = Health(
            stale_answers=[
                f'Case {case.id}, "{case.question}": {SOURCE_CHANGED}.'
                for case in session.exec(stale.distinct())
            ],
            settings=list(filter(None, [knowledge.synonyms.problem])),
            unreadable=[
                f"{file.name}: {file.problem}"
                for file in session.exec(select(File).where(File.problem != ""))
            ],
            badly_voted=_badly_voted(session),
            near_duplicates=previous.health.near_duplicates
            if previous and unchanged
            else _near_duplicates(session, state.model),
        )
        return health, _changes(session, previous, state.passages)


def _changes(session: Session, previous: Report | None, revision: int) -> Changes:
    changes = Changes(last_document=session.exec(select(func.max(Document.id))).one() or 0, revision=revision)
    for document in (
        session.exec(select(Document).where(Document.changed_at > previous.at)) if previous else ()
    ):
        new = bool(previous and document.id > previous.changes.last_document)
        if document.digest and document.state == "active":
            (changes.added if new else changes.changed).append(document.name)
        elif not new:
            changes.removed.append(document.name)
    return changes


def _badly_voted(session: Session) -> list[str]:
    voted = select(Exchange.sources).join(Vote).where(~col(Vote.good), Vote.at > now() - VOTES_SINCE)
    counts = Counter(
        name for sources in session.exec(voted) for name in {s["document"] for s in sources if s["cited"]}
    )
    return [f"{name}: {count}" for name, count in counts.most_common(10)]


def _near_duplicates(session: Session, model: str) -> list[str]:
    """Mean vectors propose a pair. Its words decide, since any two manuals of one product lie close."""
    sums: dict[int, Vectors] = {}
    query = (
        select(Passage.document_id, Vector.data).join(Document).join(Vector, catalog.vector_of_passage(model))
    )
    for rows in session.connection().execute(query.where(catalog.SEARCHABLE)).partitions(5000):
        for row, vector in zip(rows, unpack([row.data for row in rows]), strict=True):
            sums[row.document_id] = sums.get(row.document_id, 0) + vector
    recent = select(Document.id, Document.name).order_by(
        col(Document.changed_at).desc(), col(Document.id).desc()
    )
    documents = [(id, name) for id, name in session.exec(recent) if id in sums]
    if not documents:
        return []

    def words(id: int) -> set[str]:
        return set(terms(" ".join(session.exec(select(Passage.body).filter_by(document_id=id)))))

    found = []
    for (first, name), (second, other) in (
        (documents[j], documents[i])
        for i, j in _close_pairs(unit(np.array([sums[id] for id, _ in documents])))
    ):
        one, two = words(first), words(second)
        if len(one & two) >= 0.8 * len(one | two):
            found.append(f"{name} and {other}")
            if len(found) == LISTED:
                break
    return found


def _close_pairs(vectors: Vectors) -> Iterator[tuple[int, int]]:
    """Each recent vector, with the nearest of those after it."""
    for start in range(0, min(COMPARED, len(vectors)), 100):
        cosines = np.triu(vectors[start : start + 100] @ vectors.T, start + 1)
        yield from (
            (start + i, j) for i, j in enumerate(cosines.argmax(axis=1).tolist()) if cosines[i, j] > 0.98
        )
