"""Events are stored before they are acknowledged, and handled from there: each user's in order, each once."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import bindparam, func
from sqlalchemy.exc import OperationalError
from sqlmodel import col, select, update

from askloop.bots.adapter import Adapter, Event, Message
from askloop.bots.chats import Reply, event_key, note_answer
from askloop.bots.conversation import Conversation, Unstored
from askloop.bots.lanes import Lanes
from askloop.bots.outbox import Outbox
from askloop.bots.preview import Preview
from askloop.config.language import detect, say
from askloop.kb.text import clean, digest
from askloop.store.database import Database
from askloop.store.statements import Statement, insert_row, update_row
from askloop.store.tables import Incoming, now
from askloop.store.threads import lookup, threaded

log = logging.getLogger(__name__)

AT_ONCE = 32  # lanes in one process. Those beyond wait their turn, or go to another replica.

_WAITING = select(Incoming).filter_by(lane=bindparam("lane"), done=False)
_FIRST = Statement(_WAITING.order_by(col(Incoming.id)).limit(1))
_IS_DONE = Statement(select(Incoming.id).filter_by(key=bindparam("key"), done=True))
_DONE = Statement(
    update(Incoming)
    .filter_by(id=bindparam("row"), done=False)
    .values(done=True, event={})
    .returning(col(Incoming.id))
)


class Inbox:
    """One platform's. It is its adapter's `Host`."""

    def __init__(
        self, db: Database, platform: str, conversation: Conversation, make: Callable[["Inbox"], Adapter[Any]]
    ) -> None:
        self._db = db
        self._conversation = conversation
        self._arrival = asyncio.Lock()  # first come, first stored
        self._handled = asyncio.Event()
        self.platform = platform
        self.adapter = make(self)
        self.outbox = Outbox(db, platform, self.adapter, conversation.chats)
        self.lanes = Lanes(self._waiting_lanes, self._drain, AT_ONCE)

    async def receive(self, event: Event) -> float:
        event.text = clean(event.text)
        lane = digest(self.platform, event.chat, event.sender)
        async with self._arrival:
            age = await self._store(event, lane)
        self.lanes.wake(lane)
        return age

    async def collect(self, event: Event, seconds: float) -> Message | None:
        key = event_key(self.platform, event)
        deadline = asyncio.get_running_loop().time() + seconds
        while True:
            handled = self._handled
            if await self._is_done(key):
                return await self.outbox.collect(event.chat, key)
            if (left := deadline - asyncio.get_running_loop().time()) <= 0:
                return None
            with suppress(TimeoutError):  # another replica may be the one to handle it
                async with asyncio.timeout(min(left, 0.2)):
                    await handled.wait()

    async def _drain(self, lane: str) -> None:
        if not self._db.networked:
            await self._handle_all(lane)
            return
        async with self._db.locks.attempt(f"lane-{lane}") as won:
            if won:
                await self._handle_all(lane)

    async def _handle_all(self, lane: str) -> None:
        row = await self._first(lane)
        while row:
            row = await self._handle(row)

    async def _handle(self, row: Incoming) -> Incoming | None:
        """Returns the lane's next event."""
        shown = row.event.pop("preview", "")
        event = Event(**row.event)
        to = Message(event.chat, [], event.thread, event.direct, preview=shown, context=event.context)
        try:
            reply = await self._respond(row, event, to)
            following = await self._finish(row, event, reply, to)
        except OperationalError:
            raise  # the database is away or full: the event stays, to be tried again
        except Exception:
            log.exception("Could not handle an event on %s.", self.platform)
            reply = (
                Reply(say(detect(event.text) or "en", "broken")) if event.direct or event.addressed else None
            )
            following = await self._finish(row, event, reply, to)
        if not self.adapter.abilities.passive_seconds:  # else it is collected, or falls due later
            self.outbox.lanes.wake(event.chat)
        self._handled.set()
        self._handled = asyncio.Event()
        return following

    async def _respond(self, row: Incoming, event: Event, to: Message) -> Reply | Unstored | None:
        preview = Preview(self.adapter, self.outbox, to, row.key, partial(self._note_preview, row))
        access, prefix = self.adapter.settings, self.adapter.abilities.prefix
        try:
            return await self._conversation.handle(self.platform, access, prefix, event, preview.show)
        finally:
            await preview.stop()

    @threaded
    def _store(self, event: Event, lane: str) -> float:
        key = event_key(self.platform, event)
        with self._db.write() as session:
            if insert_row(session, Incoming, key=key, platform=self.platform, lane=lane, event=vars(event)):
                return 0
            return (now() - session.exec(select(Incoming.at).filter_by(key=key)).one()).total_seconds()

    @threaded
    def _waiting_lanes(self) -> list[str]:
        with self._db.read() as session:
            waiting = select(Incoming.lane).filter_by(platform=self.platform, done=False)
            return list(session.exec(waiting.group_by(Incoming.lane).order_by(func.min(Incoming.id))))

    @lookup
    def _first(self, lane: str) -> Incoming | None:
        return _FIRST.first(self._db.engine, lane=lane)

    @lookup
    def _is_done(self, key: str) -> bool:
        return bool(_IS_DONE.first(self._db.engine, key=key))

    @threaded
    def _note_preview(self, row: Incoming, shown: str) -> None:
        """After a crash, the whole answer must still replace the half that was shown."""
        with self._db.write() as session:
            update_row(session, Incoming, row.id, event=row.event | {"preview": shown})

    @threaded
    def _finish(
        self, row: Incoming, event: Event, reply: Reply | Unstored | None, to: Message
    ) -> Incoming | None:
        """One transaction stores exchange and reply, and marks the event done: a crash leaves all or none."""
        abilities = self.adapter.abilities
        due_in = abilities.passive_seconds - (now() - row.at).total_seconds()
        with self._db.write() as session:
            if not _DONE.run(session, row=row.id):
                return None  # another replica took it while our lock was lost
            if abilities.may_hold:
                self.outbox.release(session, event.chat, event.context, due_in)
            if callable(reply):
                reply = reply(session)
            if reply:
                self.outbox.add(session, reply, to, due_in)
                note_answer(session, self.platform, event.sender, to, reply)
            return _FIRST.first(session, lane=row.lane)
