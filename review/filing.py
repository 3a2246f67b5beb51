"""Files a report, under the case for the same problem if there is one."""

from sqlalchemy import ColumnElement, and_, bindparam, or_
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from askloop.kb.embed import stored
from askloop.kb.embed.model import Model, Vectors
from askloop.kb.index.matrix import Matrix
from askloop.kb.rewording import sameness
from askloop.kb.text import digest
from askloop.store.statements import Statement, insert_row
from askloop.store.tables import Case, Decision, Exchange, Fix, Report

MERGED = 0.93  # stricter than for giving a curated answer: one fix will serve every question in the case

IS_GAP: ColumnElement[bool] = and_(
    col(Case.status) == "approved", ~select(Fix.id).where(Fix.case_id == Case.id).exists()
)
_PENDING = select(Case).filter_by(status="pending")
_PENDING_OR_GAP = select(Case).where(or_(col(Case.status) == "pending", IS_GAP))
_FROM = Statement(select(Case.id, Case.question).where(col(Case.id) >= bindparam("last")))


class Filing:
    """Only for use inside a write transaction, which also keeps threads apart."""

    def __init__(self) -> None:
        self._model = ""
        self._questions = Matrix()  # by case
        self._last = 0, ""  # the newest case taken in, and the digest of its question

    def file(
        self,
        session: Session,
        exchange: Exchange,
        kind: str,
        user: str,
        model: Model | None,
        reason: str = "",
    ) -> int:
        """Returns the case's id. Without a model, only the very same question is merged."""
        replaces = None
        if exchange.outcome == "curated":
            replaces = session.get_one(Case, exchange.curated_in).replaces or exchange.curated_in
        # An asker who runs into a confirmed gap joins it. A bad vote always gets a moderator's attention.
        cases = _PENDING_OR_GAP if kind in ("empty", "failure", "warning") else _PENDING
        case = None
        if replaces or kind == "vote":
            own = col(Case.id).in_(select(Report.case_id).filter_by(exchange_id=exchange.id))
            same = cases.filter_by(assistant_id=exchange.assistant_id).where(
                Case.replaces == replaces if replaces else own
            )
            case = session.exec(same).first()
        case = case or (None if replaces else self._same_problem(session, cases, exchange, model))
        kb_id = exchange.sources[0]["kb_id"] if exchange.sources else None
        new = {
            "assistant_id": exchange.assistant_id,
            "kb_id": kb_id,
            "replaces": replaces,
            "question": exchange.resolved,
        }
        case = case or insert_row(session, Case, **new)
        assert case
        insert_row(
            session, Report, case_id=case.id, exchange_id=exchange.id, user=user, kind=kind, reason=reason
        )
        return case.id

    def _same_problem(
        self, session: Session, cases: SelectOfScalar[Case], exchange: Exchange, model: Model | None
    ) -> Case | None:
        question, own = exchange.resolved, {"assistant_id": exchange.assistant_id}
        vector = self._catch_up(session, model, question) if model else None
        if model is None or vector is None:
            return session.exec(cases.filter_by(question=question, **own)).first()
        ids = self._questions.nearest(vector, 30)
        cosines = (self._questions.get(ids) @ vector).tolist() if ids else []
        near = {
            id: close
            for id, cosine in zip(ids, cosines, strict=True)
            if (close := model.closeness(cosine)) > MERGED - 0.15
        }
        scored = [
            (sameness(question, case.question, near[case.id]), case)
            for case in (session.exec(cases.filter_by(**own).where(col(Case.id).in_(near))) if near else ())
            if sameness(case.question, question, near[case.id])
        ]
        score, case = max(scored, key=lambda pair: pair[0], default=(0, None))
        return case if score >= MERGED else None

    def _catch_up(self, session: Session, model: Model, question: str) -> Vectors | None:
        """Take in the cases filed since the last call. Returns the stored vector of `question`."""
        if model.name != self._model:
            self._model, self._questions, self._last = model.name, Matrix(), (0, "")
        new = {id: digest(text) for id, text in _FROM.run(session, last=self._last[0])}
        # After a rollback, that case is gone or its id is another's.
        if new.pop(self._last[0], "") != self._last[1]:
            self._model = ""  # start again
            return self._catch_up(session, model, question)
        held = stored.load(session, model.name, "question", [digest(question), *new.values()])
        if ids := [id for id in new if new[id] in held]:
            self._questions.add(ids, stored.unpack([held[new[id]] for id in ids]))
        self._last = max(new.items(), default=self._last)
        return stored.unpack([data])[0] if (data := held.get(digest(question))) else None


def close_if_unreported(session: Session, case_id: int, why: str) -> None:
    case = session.get_one(Case, case_id)
    reported = session.exec(select(Report.id).filter_by(case_id=case_id, cleared=False)).first()
    if case.status == "pending" and not reported:
        case.status = "closed"
        session.add(Decision(case_id=case_id, action="closed", moderator="askloop", detail=why))
