"""What the bot says unasked: corrected answers to those who asked, and news to the review chat."""

import asyncio
import logging
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from sqlalchemy import func
from sqlmodel import Session, col, select, update

from askloop.audit import report
from askloop.audit.pages import summary
from askloop.bots import views
from askloop.bots.adapter import Message, cause_of
from askloop.bots.chats import Reply, current_id, is_open, note_answer
from askloop.bots.inbox import Inbox
from askloop.config.errors import Outage, Refusal
from askloop.config.language import say
from askloop.config.settings import Access, Settings
from askloop.kb.answer.pipeline import Draft
from askloop.kb.text import digest, shorten
from askloop.review.cases import WORST_FIRST, describe
from askloop.review.desk import Desk
from askloop.review.exchanges import Asker, record
from askloop.store.database import Database
from askloop.store.tables import AuditRun, Case, Chat, Exchange, Report, Turn, now
from askloop.store.threads import threaded

log = logging.getLogger(__name__)

POLL_SECONDS = 1
DIGEST_CASES = 10

Deliver = Callable[[Session, Reply, Message], None]


class Corrections:
    def __init__(self, db: Database, desk: Desk) -> None:
        self._db = db
        self._desk = desk

    async def send(self, platform: str, access: Access, deliver: Deliver, at_once: bool = True) -> None:
        """`deliver` is called inside the transaction that settles the debt, so each asker is told once.

        Unless it delivers `at_once`, typed votes go on meaning the answer that the asker has seen.
        """
        for owed, asked in await self._owed(platform):
            try:
                draft = await self._desk.exchanges.draft(
                    asked.resolved, Asker(asked.user), asked.assistant_id, asked.language
                )
            except Refusal:
                draft = None
            except Outage:
                return  # it stays owed
            await self._settle(platform, access, owed, asked, draft, deliver, at_once)

    @threaded
    def _owed(self, platform: str) -> list[tuple[Report, Exchange]]:
        query = (
            select(Report, Exchange)
            .join(Exchange)
            .where(col(Report.owed), col(Exchange.chat).startswith(f"{platform}:", autoescape=True))
        )
        with self._db.read() as session:
            rows = session.exec(query.order_by(col(Report.id)).limit(200))
            return list({(r.case_id, asked.chat, asked.user): (r, asked) for r, asked in rows}.values())

    @threaded
    def _settle(
        self,
        platform: str,
        access: Access,
        owed: Report,
        asked: Exchange,
        draft: Draft | None,
        deliver: Deliver,
        at_once: bool,
    ) -> None:
        theirs = select(Exchange.id).filter_by(chat=asked.chat, user=asked.user)
        debts = update(Report).where(
            col(Report.case_id) == owed.case_id, col(Report.owed), col(Report.exchange_id).in_(theirs)
        )
        chat, sender = asked.chat.partition(":")[2], asked.user.partition(":")[2]
        with self._db.write() as session:
            if not session.exec(debts.values(owed=False)).rowcount or not (
                draft and _is_corrected(draft, asked)
            ):
                return
            # The chat may have been closed, or bound to other KBs, since.
            row, turn = (
                session.get(Chat, asked.chat),
                session.get(Turn, (asked.chat, asked.thread, asked.user)),
            )
            direct = bool(turn and turn.direct)
            trusted = (direct and sender in access.moderators) or chat == current_id(
                session, platform, access.review_chat or ""
            )
            if not is_open(row, access, trusted) or (
                row and row.assistant_id not in (None, asked.assistant_id)
            ):
                return
            ref = digest("correction", str(owed.id), str(now()))
            exchange = record(session, draft, Asker(asked.user, asked.chat, asked.thread, ref), traffic=False)
            text = (
                f"{say(asked.language, 'corrected', question=shorten(asked.resolved, 200))}\n\n{draft.text}"
            )
            reply = views.answer_reply(text, exchange.id, ref, asked.language)
            to = Message(chat, [], asked.thread, direct)
            reply.corrects = owed.case_id
            if at_once:
                note_answer(session, platform, sender, to, reply)
            deliver(session, reply, to)


def _is_corrected(draft: Draft, asked: Exchange) -> bool:
    ranking = draft.found.ranking if draft.found else None
    by_a_fix = draft.curated_in or (ranking and (ranking.taught.pinned or ranking.query.synonyms))
    return bool(by_a_fix) and draft.answered and draft.body != asked.body


class Notices:
    def __init__(self, db: Database, settings: Settings, desk: Desk, inboxes: list[Inbox]) -> None:
        self._db = db
        self._settings = settings
        self._inboxes = inboxes
        self._corrections = Corrections(db, desk)

    async def run(self) -> None:
        while True:
            try:
                for inbox in self._inboxes:
                    await self._corrections.send(
                        inbox.platform,
                        inbox.adapter.settings,
                        partial(inbox.outbox.add, push=True),
                        not inbox.adapter.abilities.may_hold,
                    )
                await self._tell_moderators()
            except Exception as error:
                log.error("Notices wait for a minute: %s", cause_of(error))
                await asyncio.sleep(60)
            await asyncio.sleep(POLL_SECONDS)

    @threaded
    def _tell_moderators(self) -> None:
        chats = [(inbox, chat) for inbox in self._inboxes if (chat := inbox.adapter.settings.review_chat)]
        new = (col(Case.status) == "pending") & ~col(Case.announced)
        language = self._settings.language
        if not chats:
            return
        with self._db.read() as session:
            oldest = session.exec(select(func.min(Case.at)).where(new)).one()
            digest_due = oldest and now() - oldest >= timedelta(minutes=self._settings.digest_minutes)
            if not (digest_due or session.exec(select(AuditRun.id).filter_by(announced=False)).first()):
                return
        with self._db.write() as session:
            runs = session.exec(select(AuditRun).filter_by(announced=False).order_by(col(AuditRun.id))).all()
            replies = [Reply(summary(report.Report(**run.report), language)) for run in runs[-1:]]
            session.exec(update(AuditRun).filter_by(announced=False).values(announced=True))
            if digest_due:
                cases = describe(
                    session,
                    session.exec(select(Case).where(new).order_by(*WORST_FIRST).limit(DIGEST_CASES)).all(),
                )
                count = session.exec(update(Case).where(new).values(announced=True)).rowcount
                replies += (
                    [views.case_list(say(language, "digest", count=count), cases, language)] if count else []
                )
            for inbox, chat in chats:
                for reply in replies:
                    to = Message(current_id(session, inbox.platform, chat), [], direct=False)
                    inbox.outbox.add(session, reply, to, push=True)
