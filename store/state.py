"""The counters by which processes that share a database see each other's changes."""

from typing import Literal, NamedTuple

from sqlmodel import Session, col, update

from askloop.store.database import Database
from askloop.store.tables import State


class Revisions(NamedTuple):
    model: str
    passages: int
    lessons: int
    fixes: int
    bad_votes: int
    assistants: int


def revisions(db: Database) -> Revisions:
    with db.engine.connect() as connection:  # every search starts here, so it skips the ORM
        return Revisions(
            *connection.exec_driver_sql(
                "SELECT model, passages, lessons, fixes, bad_votes, assistants FROM state"
            ).one()
        )


def advance(
    session: Session, counter: Literal["passages", "lessons", "fixes", "bad_votes", "assistants"]
) -> int:
    column = col(getattr(State, counter))
    revision: int = session.exec(update(State).values({counter: column + 1}).returning(column)).scalar_one()
    return revision
