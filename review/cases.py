"""Reads the badcase queue."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import ColumnElement, func, or_, true
from sqlmodel import Session, col, select

from askloop.config.errors import AskloopError, NotFound
from askloop.kb.catalog import batches
from askloop.kb.library import LARGEST_ID
from askloop.kb.search.hits import Hit
from askloop.review.filing import IS_GAP
from askloop.store.database import Database
from askloop.store.tables import Assistant, Case, Decision, Document, Exchange, Fix, KnowledgeBase, Report
from askloop.store.threads import threaded

STATUSES = ("pending", "approved", "rejected", "closed", "gap", "curated", "all")
GAP_BELOW = 0.3
RIGHT_ABOVE = 0.75

_PEOPLE = select(func.count(col(Report.user).distinct())).where(Report.case_id == Case.id).scalar_subquery()
WORST_FIRST = _PEOPLE.desc(), col(Case.id)

Scope = Sequence[str] | None  # the KBs that a moderator is limited to


@dataclass
class Remedy:
    """What a moderator approves a case with. With nothing in it, the case is a confirmed gap."""

    answer: str | None = None
    document: str | int | None = None
    passage: int | None = None
    synonyms: Sequence[str] = ()

    def __bool__(self) -> bool:
        return self != Remedy(synonyms=self.synonyms) or bool(self.synonyms)


@dataclass
class Badcase:
    id: int
    status: str  # pending, approved, rejected, closed
    kind: str  # vote, audit, empty, failure, warning, upkeep
    question: str
    answer: str
    confidence: float
    reason: str
    cause: str  # gap, wrong_passage, bad_answer, curated
    people: int
    sources: list[Hit]  # the candidates for a fix
    wordings: list[str]
    assistant: str
    fix: Remedy | None
    moderator: str | None
    decided_at: datetime | None
    at: datetime
    history: list[str] = field(default_factory=list)


def kb_ids(session: Session, scope: Scope) -> list[int] | None:
    if scope is None:
        return None
    return list(session.exec(select(KnowledgeBase.id).where(col(KnowledgeBase.name).in_(scope))))


def within(session: Session, scope: Scope) -> ColumnElement[bool]:
    ids = kb_ids(session, scope)
    if ids is None:
        return true()
    wholly = [assistant.id for assistant in session.exec(select(Assistant)) if set(assistant.kbs) <= set(ids)]
    return or_(col(Case.kb_id).in_(ids), col(Case.assistant_id).in_(wholly))


def find_case(session: Session, id: int, scope: Scope = None) -> Case:
    case = (
        session.exec(select(Case).where(Case.id == id, within(session, scope))).first()
        if 0 < id <= LARGEST_ID
        else None
    )
    if not case:
        raise NotFound("no_case", id=id)
    return case


def leading(reports: Sequence[Report]) -> Report | None:
    """The report that shows a case best: a person's word before the bot's own doubt, then the newest."""
    return max(
        reports, key=lambda r: (r.kind == "upkeep", r.kind == "vote", bool(r.reason), r.id), default=None
    )


class Cases:
    def __init__(self, db: Database) -> None:
        self._db = db

    @threaded
    def list(
        self, status: str = "pending", limit: int | None = None, offset: int = 0, scope: Scope = None
    ) -> list[Badcase]:
        """Those that hurt the most people come first."""
        order = WORST_FIRST if status in ("pending", "gap") else (col(Case.id).desc(),)
        with self._db.read() as session:
            query = select(Case).where(_having(status), within(session, scope)).order_by(*order)
            return describe(session, session.exec(query.limit(limit).offset(offset)).all(), scope)

    @threaded
    def count(self, status: str = "pending", scope: Scope = None) -> int:
        with self._db.read() as session:
            return session.exec(
                select(func.count()).select_from(Case).where(_having(status), within(session, scope))
            ).one()

    @threaded
    def get(self, id: int, scope: Scope = None) -> Badcase:
        with self._db.read() as session:
            [case] = describe(session, [find_case(session, id, scope)], scope)
            decisions = session.exec(select(Decision).filter_by(case_id=id).order_by(col(Decision.id)))
            case.history = [
                f"{d.at:%Y-%m-%d %H:%M} UTC {d.action} by {d.moderator} {d.detail}".strip() for d in decisions
            ]
            return case


def _having(status: str) -> ColumnElement[bool]:
    if status not in STATUSES:
        raise AskloopError(f"The status must be one of {', '.join(STATUSES)}.")
    curated = (
        select(Fix.id).where(Fix.case_id == Case.id, col(Fix.answer).is_not(None), col(Fix.active)).exists()
    )
    return {"all": true(), "gap": IS_GAP, "curated": curated}.get(status, col(Case.status) == status)


def describe(session: Session, cases: Sequence[Case], scope: Scope = None) -> list[Badcase]:
    assistants = dict(session.exec(select(Assistant.id, Assistant.name)).all())
    visible = kb_ids(session, scope)
    described = []
    for batch in batches(cases):
        ids = [case.id for case in batch]
        reports, wordings = defaultdict(list), defaultdict(list)
        for report, wording in session.exec(
            select(Report, Exchange.resolved).join(Exchange).where(col(Report.case_id).in_(ids))
        ):
            reports[report.case_id].append(report)
            wordings[report.case_id].append(wording)
        leads = {id: lead for id in ids if (lead := leading(reports[id]))}
        shown = col(Exchange.id).in_([lead.exchange_id for lead in leads.values()])
        exchanges = {exchange.id: exchange for exchange in session.exec(select(Exchange).where(shown))}
        fixes = {
            fix.case_id: Remedy(fix.answer, name, fix.passage_id, fix.synonyms)
            for fix, name in session.exec(
                select(Fix, Document.name).outerjoin(Document).where(col(Fix.case_id).in_(ids))
            )
        }
        for case in batch:
            lead = leads.get(case.id)
            exchange = exchanges[lead.exchange_id] if lead else None
            sources = [Hit(**source) for source in exchange.sources] if exchange else []
            described.append(
                Badcase(
                    id=case.id,
                    status=case.status,
                    kind=lead.kind if lead else "vote",
                    question=case.question,
                    answer=exchange.text if exchange else "",
                    confidence=exchange.confidence if exchange else 0,
                    reason="; ".join(
                        list(dict.fromkeys(r.reason for r in reports[case.id] if r.reason))[-5:]
                    ),
                    cause=_cause(exchange, lead),
                    people=len(
                        {report.user for report in reports[case.id] if report.kind not in ("audit", "upkeep")}
                    ),
                    sources=[hit for hit in sources if visible is None or hit.kb_id in visible],
                    wordings=[w for w in dict.fromkeys(wordings[case.id]) if w != case.question][:20],
                    assistant=assistants[case.assistant_id],
                    fix=fixes.get(case.id),
                    moderator=case.moderator,
                    decided_at=case.decided_at,
                    at=case.at,
                )
            )
    return described


def _cause(exchange: Exchange | None, lead: Report | None) -> str:
    if not exchange or not lead:
        return "gap"
    if exchange.curated_in:
        return "curated"
    if exchange.confidence < GAP_BELOW:
        return "gap"
    return "bad_answer" if exchange.confidence >= RIGHT_ABOVE else "wrong_passage"
