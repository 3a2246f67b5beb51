"""Runs an audit: checks the bank and every fix, files what fails, and closes what has recovered."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from itertools import count

from sqlmodel import Session, col, select

from askloop.audit import health, pages
from askloop.audit.bank import Entry, find_bank, read_bank
from askloop.audit.checks import check_answer, check_retrieval
from askloop.audit.report import Report, Result, Score, Summary
from askloop.audit.sample import sample
from askloop.config.errors import AskloopError, NotFound, Outage, Refusal
from askloop.config.home import Home
from askloop.config.language import detect
from askloop.config.settings import Settings
from askloop.kb.answer.pipeline import Draft, Question
from askloop.kb.knowledge import Knowledge
from askloop.kb.library import LARGEST_ID
from askloop.kb.search.retriever import Found
from askloop.review.desk import Desk
from askloop.review.exchanges import Asker, record
from askloop.review.filing import close_if_unreported
from askloop.store import tables
from askloop.store.database import Database
from askloop.store.tables import Assistant, AuditRun, Document, Exchange, Fix, now
from askloop.store.threads import threaded

AUDIT = Asker("audit")
TREND = 60  # runs


class NothingToAudit(AskloopError):
    pass


@dataclass
class _Checked:
    result: Result
    draft: Draft | None = None  # what to file, if it failed


class Auditor:
    def __init__(
        self, db: Database, home: Home, settings: Settings, knowledge: Knowledge, desk: Desk
    ) -> None:
        self._db = db
        self._home = home
        self._settings = settings.audit
        self._knowledge = knowledge
        self._desk = desk

    async def run(self, everything: bool = False, day: date | None = None, announce: bool = True) -> Report:
        async with self._db.locks.hold("audit"):
            entries, fixes, ignored = await self._load()
            previous = await self.latest(complete=True)
            report = Report(date=day or datetime.now().astimezone(self._settings.timezone).date(), at=now())
            checked: list[_Checked] = []
            try:
                damage = await self._knowledge.verify_indexes()
                await self._desk.upkeep.run()
                # What failed last time is checked in full again, or it would seem to recover.
                full = (
                    {result.key for result in previous.results if result.full and result.problems}
                    if previous
                    else set()
                )
                full |= {
                    entry.key
                    for entry in (
                        entries if everything else sample(entries, self._settings.sample, report.date)
                    )
                }
                checked = [await self._check_entry(entry, entry.key in full) for entry in entries]
                checked += [await self._check_fix(*fix) for fix in fixes]
                report.health, report.changes = await health.examine(self._db, self._knowledge, previous)
                report.health.index = damage
                report.health.unreadable += [
                    f"the bank's field {name} is not one that askloop checks" for name in ignored
                ]
            except Outage as error:
                report.status, report.outage, checked = "outage", str(error), []
            else:
                results = [item.result for item in checked]
                report.bank, report.regressions = (
                    Score(results=results[: len(entries)]),
                    Score(results=results[len(entries) :]),
                )
                self._compare(report, previous)
            await self._keep(report, checked, announce)
            return report

    @threaded
    def latest(self, complete: bool = False) -> Report | None:
        with self._db.read() as session:
            for id, summary in session.exec(
                select(AuditRun.id, AuditRun.summary).order_by(col(AuditRun.id).desc())
            ):
                if not complete or summary["status"] != "outage":
                    return Report(**session.get_one(AuditRun, id).report)
        return None

    @threaded
    def get(self, id: int) -> Report:
        with self._db.read() as session:
            if not (0 < id <= LARGEST_ID and (run := session.get(AuditRun, id))):
                raise NotFound("no_audit", id=id)
            return Report(**run.report)

    @threaded
    def trend(self) -> list[Summary]:
        with self._db.read() as session:
            return _trend(session)

    @threaded
    def _load(self) -> tuple[list[Entry], list[tuple[Fix, str | None]], list[str]]:
        path = find_bank(self._home.questions, self._settings.bank)
        entries, ignored = read_bank(path) if path else ([], [])
        entries = [entry for entry in entries if not entry.draft]
        with self._db.read() as session:
            live = (
                select(Fix, Document.name)
                .join(Assistant)
                .outerjoin(Document)
                .where(col(Fix.active), ~col(Assistant.deleted))
            )
            rows = session.exec(live.where(col(Fix.case_id).is_not(None)).order_by(col(Fix.id))).all()
        # One check for each case, and of two fixes for one question, the newer.
        by_case = {fix.case_id: (fix, name) for fix, name in reversed(rows)}
        fixes = {(fix.assistant_id, fix.question): (fix, name) for fix, name in reversed(by_case.values())}
        if not entries and not fixes:
            raise NothingToAudit(
                f"Nothing to audit. Add questions to {path or self._home.questions}, or approve a fix."
            )
        return entries, list(fixes.values()), ignored

    async def _check_entry(self, entry: Entry, full: bool) -> _Checked:
        result = Result(
            key=entry.key, question=entry.question, assistant=entry.assistant, level=entry.level, full=full
        )
        try:
            question = self._knowledge.checked(entry.question)
            found = await self._knowledge.retriever.find(question, entry.assistant)
        except Refusal as error:
            result.problems = [str(error)]
            return _Checked(result)
        # The answer has the last word: a rewritten query may find what the first search missed.
        result.problems = list(check_retrieval(entry, found, bool(self._knowledge.llm.service)))
        if not (full or result.problems):
            return _Checked(result)
        draft = await self._answer(found)
        problems = check_answer(entry, draft, self._settings, found.ranking.model)
        result.problems = await asyncio.to_thread(list, problems)
        for word, others in found.ranking.query.synonyms.items() if result.problems else ():
            result.problems.append(f"searched with the synonyms {' = '.join([word, *others])}")
        result.full, result.answer = True, draft.text
        return _Checked(result, draft)

    async def _check_fix(self, fix: Fix, document: str | None) -> _Checked:
        found = await self._knowledge.retriever.find(fix.question, fix.assistant_id)
        result = Result(key=f"case {fix.case_id}", question=fix.question, assistant=found.assistant.name)
        result.problems = list(_check_fix(fix, document, found))
        return _Checked(result, await self._answer(found) if result.problems else None)

    async def _answer(self, found: Found) -> Draft:
        text = found.ranking.query.text
        draft = await self._knowledge.pipeline.answer(
            Question(text, found.assistant, detect(text) or "en", cached=False)
        )
        if draft.outage:
            raise Outage(draft.outage)
        return draft

    def _compare(self, report: Report, previous: Report | None) -> None:
        failed = {result.key for result in previous.results if result.problems} if previous else set()
        report.newly_broken = [
            result for result in report.results if result.problems and result.key not in failed
        ]
        report.recovered = [
            result for result in report.results if not result.problems and result.key in failed
        ]
        rates = (score.rate for score in (report.bank, report.regressions) if score.rate is not None)
        report.status = "passed" if min(rates) >= self._settings.pass_rate else "failed"

    @threaded
    def _keep(self, report: Report, checked: list[_Checked], announce: bool) -> None:
        with self._db.write() as session:
            if report.status != "outage":
                self._file(session, checked)
            taken = {summary.name for summary in _trend(session)} | {
                path.stem for path in self._home.reports.iterdir()
            }
            names = (f"audit_{report.date}" + (f"_{n}" if n > 1 else "") for n in count(1))
            report.name = next(name for name in names if name not in taken)
            summary = Summary(
                name=report.name,
                date=report.date,
                status=report.status,
                bank=report.bank.rate,
                regressions=report.regressions.rate,
            )
            session.add(
                AuditRun(
                    report=report.model_dump(mode="json"),
                    summary=summary.model_dump(mode="json", exclude={"id"}),
                    announced=not announce,
                )
            )
            trend = _trend(session)
        pages.write(self._home.reports, report, trend)

    def _file(self, session: Session, checked: list[_Checked]) -> None:
        open_reports = select(tables.Report, Exchange.assistant_id, Exchange.question).join(Exchange)
        open_reports = open_reports.where(tables.Report.kind == "audit", ~col(tables.Report.cleared))
        filed = {(assistant, question): report for report, assistant, question in session.exec(open_reports)}
        failing = set()
        for item in checked:
            if not (item.result.problems and (draft := item.draft)):
                continue
            failing.add(key := (draft.assistant_id, draft.question))
            if key not in filed:
                exchange = record(session, draft, AUDIT, traffic=False)
                model = draft.found.ranking.model if draft.found else None
                self._desk.filing.file(
                    session, exchange, "audit", AUDIT.user, model, "; ".join(item.result.problems)
                )
                filed[key] = session.exec(select(tables.Report).filter_by(exchange_id=exchange.id)).one()
            item.result.case = filed[key].case_id
        for key in filed.keys() - failing:
            filed[key].cleared = True
            close_if_unreported(session, filed[key].case_id, "it no longer fails the audit")


def _check_fix(fix: Fix, document: str | None, found: Found) -> Iterator[str]:
    if fix.answer:
        if not found.curated or found.curated.fix.id < fix.id:
            yield "does not get its curated answer"
    elif fix.document_id and not (found.hits and found.hits[0].document_id == fix.document_id):
        yield f"expected {document}, found {found.hits[0].document if found.hits else 'nothing'}"
    elif not found.curated and found.confidence < found.assistant.options.decline_below:
        yield f"not answered (confidence {found.confidence:.2f})"


def _trend(session: Session) -> list[Summary]:
    runs = session.exec(select(AuditRun.id, AuditRun.summary).order_by(col(AuditRun.id).desc()).limit(TREND))
    return [Summary(id=id, **summary) for id, summary in runs][::-1]
