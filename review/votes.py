"""One vote for each user and answer. Every vote teaches search, and a bad one files a report."""

from sqlmodel import Session, select

from askloop.config.errors import Outage
from askloop.kb.assistants import Options
from askloop.kb.embed.model import Model
from askloop.kb.knowledge import Knowledge
from askloop.kb.learn.lessons import Credit, forget, teach
from askloop.kb.text import clean
from askloop.review.exchanges import find_exchange
from askloop.review.filing import Filing, close_if_unreported
from askloop.store.database import Database
from askloop.store.state import advance
from askloop.store.tables import Assistant, Exchange, Report, Vote, now
from askloop.store.threads import threaded

LONGEST_REASON = 1000


class Votes:
    def __init__(self, db: Database, knowledge: Knowledge, filing: Filing) -> None:
        self._db = db
        self._knowledge = knowledge
        self._filing = filing

    @threaded
    def cast(self, exchange_id: int, user: str, good: bool | None, reason: str = "") -> int | None:
        """None withdraws the vote. A bad vote returns the id of its case."""
        reason = clean(reason).strip()[:LONGEST_REASON]
        model = self._model() if good is False else None
        with self._db.write() as session:
            exchange = find_exchange(session, exchange_id)
            key = {"exchange_id": exchange_id, "user": user}
            vote = session.exec(select(Vote).filter_by(**key)).first()
            report = session.exec(select(Report).filter_by(**key, kind="vote")).first()
            if good is None and vote:
                forget(session, f"vote {vote.id}")
                session.delete(vote)
            elif good is not None and vote and vote.good == good:
                vote.reason = reason = reason or vote.reason
            elif good is not None:
                vote = (vote or Vote(exchange_id=exchange_id, user=user, good=good)).sqlmodel_update(
                    {"good": good, "reason": reason, "at": now()}
                )
                session.add(vote)
                session.flush()
                _teach(session, vote, exchange)
                if not good:
                    advance(session, "bad_votes")

            if good is not False:
                if report:
                    session.delete(report)
                    close_if_unreported(session, report.case_id, "the vote was withdrawn")
                return None
            if report:
                report.reason = reason
                return report.case_id
            return self._filing.file(session, exchange, "vote", user, model, reason)

    @threaded
    def of(self, exchange_id: int, user: str) -> bool | None:
        with self._db.read() as session:
            return session.exec(select(Vote.good).filter_by(exchange_id=exchange_id, user=user)).first()

    def _model(self) -> Model | None:
        try:
            model = self._knowledge.model()
            return model if model.floor < 1 else None  # measuring the floor may need the endpoint
        except Outage:
            return None  # a vote must work without it


def _teach(session: Session, vote: Vote, exchange: Exchange) -> None:
    # A curated answer cites no passage. "I don't know" stands or falls with the first title that it offers.
    cited = [] if exchange.curated_in else [s for s in exchange.sources if s["cited"]] or exchange.sources[:1]
    even = Options(**session.get_one(Assistant, exchange.assistant_id).options).credit == "even"
    weights = [1 if even else max(source["score"], 0.001) for source in cited]
    credit = [
        (
            source["kb_id"],
            Credit(source["document_id"], source["id"], source["heading"], weight / sum(weights)),
        )
        for source, weight in zip(cited, weights, strict=True)
    ]
    verdict = "good" if vote.good else "bad"
    teach(
        session, f"vote {vote.id}", vote.user, exchange.resolved, verdict, vote.good == exchange.aided, credit
    )
