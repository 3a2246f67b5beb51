"""Stored messages on their way out: in order within a chat, inside the rate limits, until they arrive."""

import asyncio
import logging
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Any

from sqlalchemy import bindparam
from sqlmodel import Session, col, or_, select, update

from askloop.bots.adapter import Adapter, Button, Hold, Message, Moved, Rate, Undeliverable, cause_of
from askloop.bots.chats import Chats, Reply, note_answer
from askloop.bots.lanes import Lanes
from askloop.bots.markup import Span, split
from askloop.store.database import Database
from askloop.store.statements import Statement, insert_row, update_row
from askloop.store.tables import Exchange, Outgoing, now
from askloop.store.threads import lookup, threaded

log = logging.getLogger(__name__)

GIVE_UP_AFTER = timedelta(hours=24)
LONGEST_PAUSE = 60  # seconds
MARGIN = 1.05  # the platform's clock is not ours

_OF_CHAT = (
    select(Outgoing)
    .filter_by(platform=bindparam("platform"), chat=bindparam("chat"))
    .order_by(col(Outgoing.id))
)
_FIRST = Statement(_OF_CHAT.filter_by(status="waiting").limit(1))
_HELD = Statement(_OF_CHAT.filter_by(status="held"))
_UNSENT = Statement(_OF_CHAT.where(or_(col(Outgoing.status) == "waiting", col(Outgoing.status) == "held")))
_COLLECTED = Statement(_OF_CHAT.filter_by(collected_by=bindparam("key")))


class Throttle:
    """Sliding windows over what was sent."""

    def __init__(self, rates: tuple[Rate, ...]) -> None:
        self._rates = rates
        self._sent: dict[tuple[Rate, str], deque[float]] = defaultdict(deque)
        self._swept = time.monotonic()

    def take(self, chat: str, direct: bool) -> float:
        """Count a message and return 0, or return the seconds until there is room for it."""
        moment = time.monotonic()
        if moment - self._swept > 60:
            self._swept = moment
            for key in [
                key
                for key, times in self._sent.items()
                if not times or times[-1] < moment - 2 * key[0].seconds
            ]:
                del self._sent[key]
        windows = [
            (rate, self._sent[rate, "" if rate.per == "bot" else chat])
            for rate in self._rates
            if rate.per != "group" or not direct
        ]
        full = (
            times[0] + rate.seconds * MARGIN - moment
            for rate, times in windows
            if len(times) >= rate.messages
        )
        if (wait := max(full, default=0)) > 0:
            return wait
        for rate, times in windows:
            times.append(moment)
            if len(times) > rate.messages:
                times.popleft()
        return 0


class Outbox:
    """One platform's. Any process may add to it, and one sends."""

    def __init__(self, db: Database, platform: str, adapter: Adapter[Any], chats: Chats) -> None:
        self._db = db
        self._platform = platform
        self._adapter = adapter
        self._chats = chats
        self.throttle = Throttle(adapter.abilities.rates)
        self.lanes = Lanes(self._waiting_chats, self._drain)

    def parts(self, reply: Reply, to: Message) -> Iterator[Message]:
        """`to` gives the chat, thread and context."""
        abilities = self._adapter.abilities
        parts = list(split(reply.text, abilities.limit, self._adapter.size))
        for number, spans in enumerate(parts):
            last = number == len(parts) - 1
            yield replace(
                to,
                spans=spans,
                buttons=reply.buttons if last and abilities.buttons else [],
                votable=last and reply.exchange_id is not None,
                ref=reply.ref,
                part=number,
                quiet=reply.quiet,
                preview="" if number else to.preview,
            )

    def add(self, session: Session, reply: Reply, to: Message, due_in: float = 0, push: bool = False) -> None:
        status = "held" if push and not self._adapter.abilities.pushes else "waiting"
        row = {
            "platform": self._platform,
            "chat": to.chat,
            "status": status,
            "due": now() + timedelta(seconds=due_in),
        }
        for message in self.parts(reply, to):
            insert_row(
                session,
                Outgoing,
                **row,
                message=vars(message),
                exchange_id=reply.exchange_id,
                corrects=reply.corrects,
            )

    def release(self, session: Session, chat: str, context: dict[str, Any], due_in: float) -> None:
        """The chat has written, so what was held for it can go."""
        due = now() + timedelta(seconds=due_in)
        for row in _HELD.run(session, platform=self._platform, chat=chat):
            message = row.message | {"context": context}
            update_row(session, Outgoing, row.id, status="waiting", due=due, message=message)

    @threaded
    def collect(self, chat: str, key: str) -> Message:
        """As many of the chat's messages as fit in one. Asked again for the same event, it gives the same."""
        with self._db.write() as session:
            where = {"platform": self._platform, "chat": chat, "key": key}
            taken, left = _COLLECTED.run(session, **where), _UNSENT.run(session, **where)
            if not taken:
                while (
                    left and self._adapter.size(_joined([*taken, left[0]])) <= self._adapter.abilities.limit
                ):
                    taken.append(left.pop(0))
                    update_row(session, Outgoing, taken[-1].id, status="sent", collected_by=key)
                if answers := [row for row in taken if row.exchange_id]:
                    self._note_seen(session, answers[-1])
                for row in left:  # after the response
                    update_row(session, Outgoing, row.id, due=now() + timedelta(seconds=0.5))
            return Message(chat, _joined(taken), context={"more": bool(left)})

    @threaded
    def failures(self) -> tuple[int, str]:
        """How many messages were given up on, and the cause of the latest."""
        with self._db.read() as session:
            failed = select(Outgoing.error).filter_by(platform=self._platform, status="failed")
            causes = session.exec(failed.order_by(col(Outgoing.id))).all()
            return len(causes), causes[-1] if causes else ""

    @threaded
    def _waiting_chats(self) -> list[str]:
        with self._db.read() as session:
            waiting = select(Outgoing.chat).filter_by(platform=self._platform, status="waiting")
            return list(session.exec(waiting.where(Outgoing.due <= now()).distinct()))

    @lookup
    def _first(self, chat: str) -> Outgoing | None:
        return _FIRST.first(self._db.engine, platform=self._platform, chat=chat)

    @threaded
    def _update(self, row: Outgoing, **values: Any) -> None:
        with self._db.write() as session:
            update_row(session, Outgoing, row.id, **values)

    @threaded
    def _hold(self, chat: str) -> None:
        waiting = update(Outgoing).filter_by(platform=self._platform, chat=chat, status="waiting")
        with self._db.write() as session:
            session.exec(waiting.values(status="held"))

    @threaded
    def _sent(self, row: Outgoing, message_id: str | None) -> None:
        with self._db.write() as session:
            update_row(session, Outgoing, row.id, status="sent", message_id=message_id, message={})
            self._note_seen(session, row)

    def _note_seen(self, session: Session, row: Outgoing) -> None:
        """A correction that may have been held is the answer to vote on only from now."""
        if (
            row.corrects
            and self._adapter.abilities.may_hold
            and (exchange := session.get(Exchange, row.exchange_id))
        ):
            seen = Reply("", exchange_id=exchange.id, language=exchange.language)
            note_answer(session, self._platform, exchange.user.partition(":")[2], _message(row), seen)

    async def _drain(self, chat: str) -> None:
        failures = 0
        while (row := await self._first(chat)) and row.due <= now():
            message = _message(row)
            if not message.quiet and (wait := self.throttle.take(chat, message.direct)):
                await asyncio.sleep(wait)
                continue
            try:
                message_id = await self._adapter.send(message)
            except Hold:
                await self._hold(chat)
            except Moved as moved:
                await self._chats.move(self._platform, chat, str(moved))
            except Exception as error:
                cause = cause_of(error)
                if isinstance(error, Undeliverable) or now() - row.at > GIVE_UP_AFTER:
                    log.error("Gave up on a message to %s:%s: %s", self._platform, chat, cause)
                    await self._update(row, status="failed", error=cause)
                    continue
                pause = getattr(error, "after", None) or min(0.5 * 2**failures, LONGEST_PAUSE)
                log.log(
                    logging.WARNING if failures else logging.INFO,
                    "%s:%s: %s. Retrying in %g s.",
                    self._platform,
                    chat,
                    cause,
                    pause,
                )
                failures = min(failures + 1, 10)
                await self._update(row, due=now() + timedelta(seconds=pause))  # stored, to outlast a restart
                await asyncio.sleep(pause + 0.01)
            else:
                failures = 0
                await self._sent(row, message_id)


def _message(row: Outgoing) -> Message:
    message = Message(**row.message)
    spans, buttons = list(map(Span._make, message.spans)), list(map(Button._make, message.buttons))
    return replace(message, chat=row.chat, spans=spans, buttons=buttons)


def _joined(rows: list[Outgoing]) -> list[Span]:
    return [span for row in rows for span in (Span("\n\n"), *_message(row).spans)][1:]
