"""Files a report, under the case for the same problem if there is one."""

from sqlalchemy import ColumnElement, and_, or_
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from askloop.kb.embed import stored
from askloop.kb.embed.model import Model, Vectors
from askloop.kb.index.matrix import Matrix
from askloop.kb.rewording import sameness
from askloop.kb.text import digest
from askloop.store.tables import Case, Decision, Exchange, Fix, Report

MERGED = 0.93  # stricter than for giving a curated answer: one fix will serve every question in the case

IS_GAP: ColumnElement[bool] = and_(
    col(Case.status) == "approved", ~select(Fix.id).where(Fix.case_id == Case.id).exists()
)


class Filing:
    """Only for use inside a write transaction, which also keeps threads apart."""

    def __init__(self) -> None:
        self._model = ""
        self._questions = Matrix()  # by case
        self._last = 0

    def file(
        self,
        session: Session,
        exchange: Exchange,
        kind: str,
        user: str,
        model: Model | None,
        reason: str = "",
    ) -> Case:
        """Without a model, only the very same question is merged."""
        # An asker who runs into a confirmed gap joins it. A bad vote always gets a moderator's attention.
        joinable = (
            or_(col(Case.status) == "pending", IS_GAP)
            if kind in ("empty", "failure", "warning")
            else Case.status == "pending"
        )
        replaces = None
        if exchange.outcome == "curated":
            replaces = session.get_one(Case, exchange.curated_in).replaces or exchange.curated_in
        cases = select(Case).where(joinable).filter_by(assistant_id=exchange.assistant_id)
        own = col(Case.id).in_(select(Report.case_id).filter_by(exchange_id=exchange.id))
        case = session.exec(cases.where(Case.replaces == replaces if replaces else own)).first()
        case = case or (None if replaces else self._same_problem(session, cases, exchange.resolved, model))
        if not case:
            kb_id = exchange.sources[0]["kb_id"] if exchange.sources else None
            case = Case(
                assistant_id=exchange.assistant_id, kb_id=kb_id, replaces=replaces, question=exchange.resolved
            )
            session.add(case)
            session.flush()
        session.add(Report(case_id=case.id, exchange_id=exchange.id, user=user, kind=kind, reason=reason))
        session.flush()
        return case

    def _same_problem(
        self, session: Session, cases: SelectOfScalar[Case], question: str, model: Model | None
    ) -> Case | None:
        vector = _vectors(session, model, [question]).get(question) if model else None
        if model is None or vector is None:
            return session.exec(cases.filter_by(question=question)).first()
        self._catch_up(session, model)
        ids = self._questions.nearest(vector, 30)
        closeness = (
            dict(zip(ids, model.closeness(self._questions.get(ids) @ vector).tolist(), strict=True))
            if ids
            else {}
        )
        near = [id for id in ids if closeness[id] > MERGED - 0.15]
        scored = [
            (sameness(question, case.question, closeness[case.id]), case)
            for case in (session.exec(cases.where(col(Case.id).in_(near))) if near else ())
            if sameness(case.question, question, closeness[case.id])
        ]
        score, case = max(scored, key=lambda pair: pair[0], default=(0, None))
        return case if score >= MERGED else None

    def _catch_up(self, session: Session, model: Model) -> None:
        if model.name != self._model:
            self._model, self._questions, self._last = model.name, Matrix(), 0
        new = session.exec(
            select(Case.id, Case.question).where(Case.id > self._last).order_by(col(Case.id))
        ).all()
        vectors = _vectors(session, model, [question for _, question in new])
        for id, question in new:
            if question in vectors:
                self._questions.add([id], vectors[question][None])
            self._last = id


def _vectors(session: Session, model: Model, questions: list[str]) -> dict[str, Vectors]:
    by_digest = {digest(question): question for question in questions}
    held = stored.load(session, model.name, "question", list(by_digest))
    return {by_digest[key]: stored.unpack([data])[0] for key, data in held.items()}


def close_if_unreported(session: Session, case_id: int, why: str) -> None:
    case = session.get_one(Case, case_id)
    reported = session.exec(select(Report.id).filter_by(case_id=case_id, cleared=False)).first()
    if case.status == "pending" and not reported:
        case.status = "closed"
        session.add(Decision(case_id=case_id, action="closed", moderator="askloop", detail=why))
