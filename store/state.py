"""The counters by which processes that share a database see each other's changes."""

from typing import Literal, NamedTuple

from sqlmodel import Session, col, select, update

from askloop.store.database import Database
from askloop.store.statements import Statement
from askloop.store.tables import State


class Revisions(NamedTuple):
    model: str
    passages: int
    lessons: int
    fixes: int
    bad_votes: int
    assistants: int


_REVISIONS = Statement(select(*(getattr(State, name) for name in Revisions._fields)))


def revisions(db: Database) -> Revisions:
    return Revisions(*_REVISIONS.run(db.engine)[0])


def advance(
    session: Session, counter: Literal["passages", "lessons", "fixes", "bad_votes", "assistants"]
) -> int:
    column = col(getattr(State, counter))
    revision: int = session.exec(update(State).values({counter: column + 1}).returning(column)).scalar_one()
    return revision
