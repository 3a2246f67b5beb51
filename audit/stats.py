"""How the service is doing, by day in UTC. The audit's own questions, and small talk, do not count."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from sqlalchemy import case, func
from sqlmodel import Session, col, select

from askloop.config.errors import AskloopError
from askloop.kb.answer.pipeline import ANSWERED
from askloop.store.database import Database
from askloop.store.tables import Case, Exchange, Vote, now
from askloop.store.threads import threaded


@dataclass
class Tally:
    date: date | None  # None for the whole period
    questions: int = 0
    answered: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    good: int = 0
    bad: int = 0
    answer_rate: float | None = None
    good_rate: float | None = None  # of the votes
    bad_rate: float | None = None

    def __post_init__(self) -> None:
        if self.questions:
            self.answer_rate = self.answered / self.questions
        if votes := self.good + self.bad:
            self.good_rate, self.bad_rate = self.good / votes, self.bad / votes


@dataclass
class Stats:
    total: Tally
    days: list[Tally]
    top_questions: list[tuple[str, int]]
    unanswered_questions: list[tuple[str, int]]
    pending: int
    oldest_pending_days: float


@threaded
def gather_stats(db: Database, days: int) -> Stats:
    if not 1 <= days <= 3660:
        raise AskloopError("The number of days must be from 1 to 3660.")
    start = now().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=days - 1)
    counted = (col(Exchange.at) >= start) & col(Exchange.traffic) & (col(Exchange.outcome) != "smalltalk")
    answered = col(Exchange.outcome).in_(ANSWERED)
    with db.read() as session:
        asked = _by_day(
            session, Exchange.at, counted, 1, _one_if(answered), Exchange.tokens_in, Exchange.tokens_out
        )
        voted = _by_day(session, Vote.at, col(Vote.at) >= start, _one_if(Vote.good), _one_if(~col(Vote.good)))
        frequent = select(Exchange.resolved, func.count()).where(counted).group_by(Exchange.resolved)
        frequent = frequent.order_by(func.count().desc(), Exchange.resolved).limit(10)
        top, unanswered = (
            [(q, n) for q, n in session.exec(query)] for query in (frequent, frequent.where(~answered))
        )
        pending, oldest = session.exec(
            select(func.count(), func.min(Case.at)).where(Case.status == "pending")
        ).one()

    dates = [start.date() + timedelta(days=n) for n in range(days)]
    rows = [[*asked.get(str(day), (0, 0, 0, 0)), *voted.get(str(day), (0, 0))] for day in dates]
    tallies = [Tally(day, *row) for day, row in zip(dates, rows, strict=True)]
    age = round((now() - oldest) / timedelta(days=1), 1) if oldest else 0
    return Stats(Tally(None, *map(sum, zip(*rows, strict=True))), tallies, top, unanswered, pending, age)


def _one_if(condition: Any) -> Any:
    return case((condition, 1), else_=0)


def _by_day(session: Session, at: Any, condition: Any, *values: Any) -> dict[str, list[int]]:
    query = select(func.date(at)).add_columns(*map(func.sum, values)).where(condition).group_by(func.date(at))
    return {str(day): list(map(int, sums)) for day, *sums in session.connection().execute(query)}
