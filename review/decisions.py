"""A moderator's decisions. Each records who and when, and can be undone."""

from sqlalchemy import or_
from sqlmodel import Session, col, delete, select, update

from askloop.config.errors import Conflict, NotFound, Refusal
from askloop.kb.learn.lessons import Credit, forget, teach
from askloop.kb.library import find_document, find_passage
from askloop.kb.text import clean
from askloop.review.cases import GAP_BELOW, Remedy, Scope, find_case, kb_ids, leading, within
from askloop.store.database import Database
from askloop.store.state import advance
from askloop.store.tables import (
    Assistant,
    Case,
    Decision,
    Document,
    Exchange,
    Fix,
    Outgoing,
    Passage,
    Report,
    now,
)
from askloop.store.threads import threaded

MOST_WORDINGS = 10
LONGEST_ANSWER = 20_000
RESTS_ON_SOURCE = 0.45  # the confidence from which a written answer is taken to restate the best passage


class Decisions:
    def __init__(self, db: Database) -> None:
        self._db = db

    @threaded
    def approve(self, id: int, moderator: str, remedy: Remedy, scope: Scope = None) -> None:
        with self._db.write() as session:
            approve(session, find_case(session, id, scope), moderator, remedy, scope)

    @threaded
    def reject(self, id: int, moderator: str, scope: Scope = None) -> None:
        with self._db.write() as session:
            reject(session, find_case(session, id, scope), moderator)

    @threaded
    def undo(self, id: int, moderator: str, scope: Scope = None) -> None:
        with self._db.write() as session:
            undo(session, find_case(session, id, scope), moderator)

    @threaded
    def auto(self, moderator: str, scope: Scope = None) -> list[int]:
        """Confirm as gaps the cases for which the KB plainly has nothing."""
        doubtful = or_(col(Exchange.confidence) >= GAP_BELOW, col(Report.kind) == "upkeep")
        in_doubt = select(Report.id).join(Exchange).where(Report.case_id == Case.id, doubtful).exists()
        with self._db.write() as session:
            cases = session.exec(
                select(Case).where(Case.status == "pending", ~in_doubt, within(session, scope))
            ).all()
            for case in cases:
                approve(session, case, moderator, Remedy())
            return sorted(case.id for case in cases)

    @threaded
    def link(self, passage_id: int, question: str, moderator: str) -> int:
        """Make a question lead to a passage. Returns the id of the link."""
        with self._db.write() as session:
            passage, document = find_passage(session, passage_id)
            default = session.exec(select(Assistant.id).filter_by(name="default")).one()
            fix = Fix(assistant_id=default, question=question, moderator=moderator)
            _add(session, fix, document, passage, missed=True)
            return fix.id

    @threaded
    def unlink(self, id: int) -> None:
        with self._db.write() as session:
            if not session.exec(delete(Fix).filter_by(id=id, case_id=None)).rowcount:
                raise NotFound("no_link", id=id)
            forget(session, f"fix {id}")


def approve(session: Session, case: Case, moderator: str, remedy: Remedy, scope: Scope = None) -> None:
    is_gap = case.status == "approved" and not _fixes(session, case.id)
    if not (is_gap and remedy):  # a confirmed gap can still be filled
        _require_pending(case)
    if remedy:
        _fix(session, case, moderator, remedy, scope)
        _keep_newest_in_force(session, case)
        in_chat = select(Exchange.id).where(Exchange.id == Report.exchange_id, Exchange.chat != "").exists()
        session.exec(update(Report).where(col(Report.case_id) == case.id, in_chat).values(owed=True))
        advance(session, "fixes")
    _decide(session, case, "approved", moderator, "with a fix" if remedy else "as a gap")


def reject(session: Session, case: Case, moderator: str) -> None:
    _require_pending(case)
    _decide(session, case, "rejected", moderator)


def undo(session: Session, case: Case, moderator: str) -> None:
    if case.status not in ("approved", "rejected"):
        raise Conflict("not_decided", id=case.id)
    for fix in _fixes(session, case.id):
        forget(session, f"fix {fix.id}")
        session.delete(fix)
    _keep_newest_in_force(session, case)
    session.exec(
        delete(Outgoing).filter_by(corrects=case.id).where(col(Outgoing.status).in_(["waiting", "held"]))
    )
    session.exec(update(Report).where(col(Report.case_id) == case.id).values(owed=False))
    advance(session, "fixes")
    reopen(session, case, "undone", moderator)


def reopen(session: Session, case: Case, action: str, moderator: str) -> None:
    case.status, case.moderator, case.decided_at = "pending", None, None
    session.add(Decision(case_id=case.id, action=action, moderator=moderator))


def _decide(session: Session, case: Case, status: str, moderator: str, detail: str = "") -> None:
    case.status, case.moderator, case.decided_at = status, moderator, now()
    session.add(Decision(case_id=case.id, action=status, moderator=moderator, detail=detail))


def _require_pending(case: Case) -> None:
    if case.status != "pending":
        raise Conflict(f"already_{case.status}", id=case.id, moderator=case.moderator)


def _fixes(session: Session, case_id: int | None) -> list[Fix]:
    return list(session.exec(select(Fix).where(Fix.case_id == case_id))) if case_id else []


def _keep_newest_in_force(session: Session, case: Case) -> None:
    """Of the cases about one written answer, only the one that was fixed last counts."""
    first = case.replaces or case.id
    family = select(Fix).join(Case).where(or_(col(Case.id) == first, col(Case.replaces) == first))
    fixes = session.exec(family.order_by(col(Fix.id))).all()
    for fix in fixes:
        fix.active = fix.case_id == fixes[-1].case_id


def _fix(session: Session, case: Case, moderator: str, remedy: Remedy, scope: Scope) -> None:
    answer = None if remedy.answer is None else clean(remedy.answer).strip()
    if answer is not None and not 0 < len(answer) <= LONGEST_ANSWER:
        raise Refusal("bad_answer_length", limit=LONGEST_ANSWER)
    synonyms = list(dict.fromkeys(filter(None, (clean(word).strip() for word in remedy.synonyms))))
    if remedy.synonyms and (len(synonyms) < 2 or remedy != Remedy(synonyms=remedy.synonyms)):
        raise Refusal("bad_synonyms")

    allowed = kb_ids(session, scope)
    kbs = [id for id in session.get_one(Assistant, case.assistant_id).kbs if allowed is None or id in allowed]
    passage = document = None
    if remedy.passage is not None:
        passage, document = find_passage(session, remedy.passage, kbs)
    elif remedy.document is not None:
        document = find_document(session, remedy.document, kbs)

    reports = session.exec(select(Report).filter_by(case_id=case.id)).all()
    lead = leading(reports)
    exchange = session.get_one(Exchange, lead.exchange_id) if lead else None
    top = exchange.sources[0] if exchange and exchange.sources else {}
    was_right = (
        document
        and top.get("document_id") == document.id
        and top["id"] == (passage.id if passage else top["id"])
    )
    missed = not was_right or bool(exchange and exchange.aided)
    source = ""
    if answer and exchange and top:
        source = (
            passage.digest if passage else top["digest"] if exchange.confidence >= RESTS_ON_SOURCE else ""
        )

    asked = (
        select(Exchange.resolved)
        .join(Report)
        .where(Report.case_id == case.id)
        .order_by(col(Report.id).desc())
    )
    wordings = list(dict.fromkeys([case.question, *session.exec(asked)]))[:MOST_WORDINGS]
    wordings += [fix.question for fix in _fixes(session, case.replaces)]
    for question in [case.question] if synonyms else dict.fromkeys(wordings):
        fix = Fix(case_id=case.id, assistant_id=case.assistant_id, question=question, moderator=moderator)
        fix.sqlmodel_update(
            {"answer": answer, "synonyms": synonyms, "source": source, "overruled": top.get("digest", "")}
        )
        _add(session, fix, document, passage, missed)


def _add(
    session: Session, fix: Fix, document: Document | None, passage: Passage | None, missed: bool
) -> None:
    fix.document_id, fix.passage_id = document.id if document else None, passage.id if passage else None
    session.add(fix)
    session.flush()
    if document:
        credit = Credit(document.id, fix.passage_id, passage.heading if passage else "", 1)
        teach(
            session, f"fix {fix.id}", fix.moderator, fix.question, "fix", missed, [(document.kb_id, credit)]
        )
