"""Forgets old exchanges, or all that one user has said."""

from datetime import timedelta

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, delete, select, update

from askloop.kb.catalog import batches
from askloop.kb.learn.lessons import forget
from askloop.kb.text import digest
from askloop.review.filing import close_if_unreported
from askloop.store.database import Database
from askloop.store.tables import CachedReply, Case, Exchange, Fix, Lesson, Report, Vector, Vote, now
from askloop.store.threads import threaded


class Retention:
    def __init__(self, db: Database) -> None:
        self._db = db

    @threaded
    def expire(self, days: int) -> int:
        """What a case rests on stays, and so does what votes have taught."""
        reported = select(Report.id).where(Report.exchange_id == Exchange.id).exists()
        return self._delete((col(Exchange.at) < now() - timedelta(days=days)) & ~reported)

    @threaded
    def erase(self, user: str) -> int:
        """Their questions, votes and reports. A fix keeps its question, with nothing to say who asked it."""
        theirs = select(Exchange.id).filter_by(user=user)
        with self._db.write() as session:
            # Others' votes hold their words too.
            votes = select(Vote.id).where(col(Vote.exchange_id).in_(theirs))
            origins = session.exec(
                select(Lesson.origin).where(Lesson.user == user, Lesson.verdict != "fix")
            ).all()
            for origin in {*origins, *(f"vote {id}" for id in session.exec(votes).all())}:
                forget(session, origin)
            reports = (col(Report.user) == user) | col(Report.exchange_id).in_(theirs)
            cases = set(session.exec(select(Report.case_id).where(reports)))
            session.exec(delete(Report).where(reports))
            session.exec(delete(Vote).filter_by(user=user))
            session.exec(delete(CachedReply))
            for id in cases:
                wording = session.exec(
                    select(Exchange.resolved).join(Report).where(Report.case_id == id)
                ).first()
                if not session.exec(select(Fix.id).filter_by(case_id=id)).first():
                    session.exec(update(Case).filter_by(id=id).values(question=wording or "(erased)"))
                close_if_unreported(session, id, "its asker's data was erased")
        return self._delete(col(Exchange.user) == user)

    def _delete(self, condition: ColumnElement[bool]) -> int:
        with self._db.read() as session:
            rows = session.exec(select(Exchange.id, Exchange.resolved).where(condition)).all()
        for batch in batches(rows):
            with self._db.write() as session:
                session.exec(delete(Exchange).where(condition, col(Exchange.id).in_([id for id, _ in batch])))
                _drop_vectors(session, [question for _, question in batch])
        return len(rows)


def _drop_vectors(session: Session, questions: list[str]) -> None:
    taught = select(Lesson.id).where(Lesson.digest == Vector.digest).exists()
    session.exec(
        delete(Vector).where(
            col(Vector.role) == "question", col(Vector.digest).in_(map(digest, questions)), ~taught
        )
    )
