"""Records what a vote or fix teaches, in the transaction that makes it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sqlmodel import Session, col, select

from askloop.kb.text import digest
from askloop.store.state import advance
from askloop.store.tables import KnowledgeBase, Lesson


class Credit(NamedTuple):
    document_id: int
    passage_id: int | None  # None leaves it to the passage of that document which fits best
    heading: str
    share: float


def teach(
    session: Session,
    origin: str,
    user: str,
    question: str,
    verdict: str,
    missed: bool,
    credit: Sequence[tuple[int, Credit]],
) -> None:
    """`credit` pairs each share with its KB. It replaces what `origin` taught before."""
    by_kb = defaultdict(list)
    for kb_id, share in credit:
        by_kb[kb_id].append(list(share))
    held = dict(session.exec(select(Lesson.kb_id, Lesson.id).filter_by(origin=origin)).all())
    kbs = session.exec(select(KnowledgeBase.id).where(col(KnowledgeBase.id).in_(by_kb))).all()
    revision = advance(session, "lessons")
    for kb_id in {*held, *kbs}:
        lesson = Lesson(
            kb_id=kb_id,
            origin=origin,
            revision=revision,
            user=user,
            question=question,
            digest=digest(question),
            verdict=verdict,
            missed=missed,
            credit=by_kb[kb_id],
        )
        session.merge(lesson.sqlmodel_update({"id": held.get(kb_id)}))


def forget(session: Session, origin: str) -> None:
    teach(session, origin, "", "", "good", False, [])
