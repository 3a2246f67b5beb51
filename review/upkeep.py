"""Brings decided cases back when the documents change under them."""

from sqlalchemy import func
from sqlmodel import col, select, update

from askloop.config.errors import NotFound
from askloop.kb import catalog
from askloop.kb.answer.pipeline import Draft
from askloop.kb.knowledge import Knowledge
from askloop.kb.search.retriever import Found
from askloop.review.decisions import reopen
from askloop.review.exchanges import Asker, record
from askloop.review.filing import IS_GAP, Filing
from askloop.store.database import Database
from askloop.store.state import revisions
from askloop.store.tables import Case, Document, Exchange, Fix, Passage, Report, State
from askloop.store.threads import threaded

ASKLOOP = Asker("askloop")
SOURCE_CHANGED = "the passage behind its curated answer has changed"


class Upkeep:
    def __init__(self, db: Database, knowledge: Knowledge, filing: Filing) -> None:
        self._db = db
        self._knowledge = knowledge
        self._filing = filing

    async def run(self) -> None:
        """Quick when no passage has changed since the last run."""
        revision, gaps, stale = await self._due()
        if revision is None or await self._knowledge.backlog.size():
            return
        for case in gaps:
            found = await self._find(case.question, case.assistant_id)
            if found and found.hits and found.confidence >= found.assistant.options.unsure_below:
                await self._return_gap(case.id, found)
        for fix in stale:
            if found := await self._find(fix.question, fix.assistant_id):
                await self._question_fix(fix, found)
        await self._finish(revision)

    async def _find(self, question: str, assistant_id: int) -> Found | None:
        try:
            return await self._knowledge.retriever.find(question, assistant_id)
        except NotFound:
            return None  # its assistant was deleted

    @threaded
    def _due(self) -> tuple[int | None, list[Case], list[Fix]]:
        revision = revisions(self._db).passages
        with self._db.read() as session:
            if session.get_one(State, 1).revisited >= revision:
                return None, [], []
            stands = (
                select(Passage.id)
                .join(Document)
                .where(Passage.digest == Fix.source, catalog.SEARCHABLE)
                .exists()
            )
            first = (
                select(func.min(Fix.id))
                .where(Fix.source != "", col(Fix.active), ~stands)
                .group_by(col(Fix.case_id))
            )
            stale = session.exec(select(Fix).where(col(Fix.id).in_(first))).all()
            return revision, list(session.exec(select(Case).where(IS_GAP))), list(stale)

    @threaded
    def _return_gap(self, case_id: int, found: Found) -> None:
        top = found.hits[0]
        with self._db.write() as session:
            case = session.exec(select(Case).where(Case.id == case_id, IS_GAP)).first()
            seen = session.exec(select(Exchange.sources).join(Report).where(Report.case_id == case_id))
            if not case or any(
                source["digest"] == top.digest for sources in seen.all() for source in sources
            ):
                return  # the moderator has already seen this passage
            exchange = record(session, _draft(found, top.body, "answered"), ASKLOOP, traffic=False)
            reason = f"{top.citation('en')} may answer it now"
            session.add(
                Report(
                    case_id=case_id, exchange_id=exchange.id, user=ASKLOOP.user, kind="upkeep", reason=reason
                )
            )
            case.announced = False
            reopen(session, case, "returned", ASKLOOP.user)

    @threaded
    def _question_fix(self, fix: Fix, found: Found) -> None:
        draft = _draft(found, fix.answer or "", "curated")
        draft.curated_in = fix.case_id
        with self._db.write() as session:
            # From now on it rests on what stands there today, so that one change is reported once.
            source = (
                found.hits[0].digest
                if found.hits and found.confidence >= found.assistant.options.decline_below
                else ""
            )
            unchanged = col(Fix.case_id) == fix.case_id, col(Fix.source) == fix.source
            if session.exec(update(Fix).where(*unchanged).values(source=source)).rowcount:
                exchange = record(session, draft, ASKLOOP, traffic=False)
                self._filing.file(
                    session, exchange, "upkeep", ASKLOOP.user, found.ranking.model, SOURCE_CHANGED
                )

    @threaded
    def _finish(self, revision: int) -> None:
        with self._db.write() as session:
            session.get_one(State, 1).revisited = revision


def _draft(found: Found, text: str, outcome: str) -> Draft:
    question = found.ranking.query.text
    return Draft(question, question, "en", found.assistant.id, text, text, outcome, found.confidence, found)
