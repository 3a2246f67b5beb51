"""Asks a question on someone's behalf, keeps the exchange, and files it if it went badly."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from askloop.config.errors import NotFound
from askloop.config.language import detect
from askloop.kb.answer.pipeline import ANSWERED, Draft, Question
from askloop.kb.assistants import Assistant
from askloop.kb.embed import stored
from askloop.kb.knowledge import Knowledge
from askloop.kb.library import LARGEST_ID
from askloop.kb.llm.base import OnText
from askloop.kb.search.hits import Hit
from askloop.review.filing import Filing
from askloop.store.database import Database
from askloop.store.statements import Statement, insert_row
from askloop.store.tables import Exchange, Vote, now
from askloop.store.threads import lookup, threaded

REMEMBERED = timedelta(hours=2)
FILED = ("empty", "failure", "warning")

_HISTORY = Statement(
    select(Exchange.resolved, Exchange.body)
    .filter_by(**{name: bindparam(name) for name in ("user", "chat", "thread", "assistant_id")})
    .where(col(Exchange.at) > bindparam("since"), Exchange.outcome != "smalltalk")
    .order_by(col(Exchange.at).desc())
    .limit(bindparam("most"))
)
_OF_EVENT = Statement(select(Exchange.id).filter_by(event=bindparam("event")))


@dataclass
class Answer:
    id: int
    text: str
    answered: bool
    confidence: float
    sources: list[Hit]  # the best hits, even when it is not answered
    outcome: str  # answered, curated, warning, failure, empty, smalltalk
    question: str
    resolved: str
    tokens_in: int
    tokens_out: int
    seconds: float
    at: datetime
    steps: list[dict[str, Any]] = field(repr=False)

    @classmethod
    def of(cls, row: Exchange) -> "Answer":
        return cls(
            row.id,
            row.text,
            row.outcome in ANSWERED,
            row.confidence,
            [Hit(**source) for source in row.sources],
            row.outcome,
            row.question,
            row.resolved,
            row.tokens_in,
            row.tokens_out,
            row.seconds,
            row.at,
            row.steps,
        )


@dataclass(frozen=True)
class Asker:
    user: str
    chat: str = ""  # history is kept for each user, chat and thread
    thread: str = ""
    event: str | None = None  # asking again under the same event returns the first answer


def find_exchange(session: Session, id: int) -> Exchange:
    exchange = session.get(Exchange, id) if 0 < id <= LARGEST_ID else None
    if not exchange:
        raise NotFound("no_answer", id=id)
    return exchange


class Exchanges:
    def __init__(self, db: Database, knowledge: Knowledge, filing: Filing) -> None:
        self._db = db
        self._knowledge = knowledge
        self._filing = filing

    async def ask(
        self,
        text: str,
        asker: Asker,
        assistant: str | int | Assistant = "default",
        language: str = "en",
        on_text: OnText | None = None,
        again: bool = False,
    ) -> Answer:
        draft = await self.draft(text, asker, assistant, language, on_text, again)
        return await self._stored(draft, asker)

    async def draft(
        self,
        text: str,
        asker: Asker,
        assistant: str | int | Assistant,
        language: str = "en",
        on_text: OnText | None = None,
        again: bool = False,
        only_if_confident: bool = False,
    ) -> Draft:
        """`language` is for a question that shows none. `again` passes over the cache."""
        text = self._knowledge.checked(text)
        assistant, history = await self._context(asker, assistant)
        while history and history[-1][0] == text:
            history.pop()  # asking the same again is no follow-up
        question = Question(
            text, assistant, detect(text) or language, history, on_text, not again, only_if_confident
        )
        draft = await self._knowledge.pipeline.answer(question)
        if draft.found and draft.found.ranking.incomplete:
            self._knowledge.backlog.start()  # an earlier process left some
        return draft

    def keep(self, session: Session, draft: Draft, asker: Asker) -> Exchange:
        if asker.event and (earlier := _OF_EVENT.first(session, event=asker.event)):
            return session.get_one(Exchange, earlier.id)
        exchange = record(session, draft, asker)
        if draft.found and draft.outcome in FILED:
            self._filing.file(session, exchange, draft.outcome, asker.user, draft.found.ranking.model)
        return exchange

    @threaded
    def get(self, id: int) -> Exchange:
        with self._db.read() as session:
            return find_exchange(session, id)

    @threaded
    def history(self, vote: str, limit: int, offset: int) -> list[tuple[Exchange, list[bool]]]:
        """The newest first, each with its votes. `vote` is good, bad, none, or empty for all."""
        query = select(Exchange).where(col(Exchange.traffic)).order_by(col(Exchange.id).desc())
        voted = select(Vote.id).where(Vote.exchange_id == Exchange.id)
        if vote:
            query = query.where(
                ~voted.exists() if vote == "none" else voted.filter_by(good=vote == "good").exists()
            )
        with self._db.read() as session:
            return [
                (exchange, list(session.exec(select(Vote.good).filter_by(exchange_id=exchange.id))))
                for exchange in session.exec(query.limit(limit).offset(offset)).all()
            ]

    @threaded
    def _stored(self, draft: Draft, asker: Asker) -> Answer:
        with self._db.write() as session:
            return Answer.of(self.keep(session, draft, asker))

    @lookup
    def _context(
        self, asker: Asker, assistant: str | int | Assistant
    ) -> tuple[Assistant, list[tuple[str, str]]]:
        if not isinstance(assistant, Assistant):
            assistant = self._knowledge.assistants.find(assistant)
        if not asker.chat or not assistant.options.history:
            return assistant, []
        within = {"since": now() - REMEMBERED, "most": assistant.options.history}
        newest = _HISTORY.run(self._db.engine, **vars(asker), assistant_id=assistant.id, **within)
        return assistant, [(row.resolved, row.body) for row in reversed(newest)]


def record(session: Session, draft: Draft, asker: Asker, traffic: bool = True) -> Exchange:
    fields = ["question", "resolved", "language", "assistant_id", "text", "body", "outcome", "confidence"]
    fields += ["curated_in", "steps", "tokens_in", "tokens_out", "seconds"]
    values = vars(asker) | {name: getattr(draft, name) for name in fields}
    values["sources"] = [{name: getattr(hit, name) for name in Hit.__slots__} for hit in draft.sources]
    exchange = insert_row(
        session, Exchange, **values, aided=bool(draft.found and draft.found.aided), traffic=traffic
    )
    assert exchange
    if draft.found:  # kept, so that a vote or a fix needs no model
        ranking = draft.found.ranking
        stored.save_question(session, ranking.model.name, ranking.query.text, ranking.query.vector)
    return exchange
