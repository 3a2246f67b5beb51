"""Who may talk in which chat, and where each user's conversation stands."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from sqlalchemy import bindparam
from sqlmodel import Session, col, delete, select, update

from askloop.bots.adapter import Button, Event, Message
from askloop.config.language import say
from askloop.config.settings import Access
from askloop.kb.text import digest
from askloop.review.cases import Scope
from askloop.store.database import Database
from askloop.store.statements import Source, Statement, replace_row
from askloop.store.tables import Chat, Exchange, Outgoing, Turn, now
from askloop.store.threads import lookup, threaded

DIRECT_WINDOW = timedelta(hours=24)
GROUP_WINDOW = timedelta(minutes=10)

_CHAT = Statement(select(Chat).filter_by(id=bindparam("chat")))
_TURN = Statement(select(Turn).filter_by(**{name: bindparam(name) for name in ("chat", "thread", "user")}))
_NEWEST_TURNS = select(Turn).order_by(col(Turn.at).desc())
_SENT = select(Outgoing.exchange_id).order_by(col(Outgoing.id).desc())


@dataclass
class Reply:
    text: str
    buttons: list[Button] = field(default_factory=list)
    exchange_id: int | None = None  # if it is an answer, which can be voted on
    ref: str = ""
    language: str = "en"
    quiet: bool = False
    corrects: int | None = None  # the case, if it is a corrected answer


@dataclass
class Standing:
    """What is known of an event's sender and chat."""

    platform: str
    prefix: str  # of commands, for help
    event: Event
    open: bool
    moderator: bool
    scope: Scope
    private: bool  # other people's questions may be shown
    assistant: str | int
    unprompted: bool
    language: str
    turn: Turn | None  # if the sender has had an answer in this thread

    @property
    def chat(self) -> str:
        return f"{self.platform}:{self.event.chat}"

    @property
    def user(self) -> str:
        return f"{self.platform}:{self.event.sender}"

    @property
    def key(self) -> str:
        return event_key(self.platform, self.event)

    def reply(self, key: str, **values: object) -> Reply:
        return Reply(say(self.language, key, **values))


def event_key(platform: str, event: Event) -> str:
    return digest(platform, event.chat, event.sender, event.id)


def current_id(source: Source, platform: str, chat: str) -> str:
    """A Telegram group gets a new id when it becomes a supergroup."""
    row = _CHAT.first(source, chat=f"{platform}:{chat}")
    return row.moved_to if row and row.moved_to else chat


def is_open(row: Chat | None, access: Access, trusted: bool) -> bool:
    return trusted or (access.public if row is None or row.allowed is None else row.allowed)


def note_answer(session: Session, platform: str, sender: str, to: Message, reply: Reply) -> None:
    """If the reply is an answer, it is now the one that this user's typed vote goes to."""
    if reply.exchange_id:
        key = {"chat": f"{platform}:{to.chat}", "thread": to.thread, "user": f"{platform}:{sender}"}
        replace_row(
            session, Turn, **key, exchange_id=reply.exchange_id, direct=to.direct, language=reply.language
        )


class Chats:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def standing(
        self, platform: str, access: Access, prefix: str, event: Event, language: str
    ) -> Standing:
        row, turn, review_chat = await self._known(platform, access, event)
        if turn and not event.direct and turn.spoke_in is None and event.kind in ("message", "media"):
            await self._note_spoke(turn, event_key(platform, event))
        moderator = event.sender in access.moderators and not (event.anonymous or event.barred)
        private = (moderator and event.direct) or event.chat == review_chat
        return Standing(
            platform=platform,
            prefix=prefix,
            event=event,
            open=is_open(row, access, private) and not event.barred,
            moderator=moderator,
            scope=access.moderator_kbs.get(event.sender),
            private=private,
            assistant=(row and row.assistant_id) or "default",
            unprompted=bool(row and row.unprompted),
            language=turn.language if turn else "zh" if event.language.startswith("zh") else language,
            turn=turn,
        )

    @threaded
    def vote_target(self, who: Standing) -> int | None:
        """The answer that a typed vote or a reaction goes to."""
        with self._db.read() as session:
            return _vote_target(session, who.platform, who.event, who.turn)

    @threaded
    def end_turn(self, who: Standing) -> None:
        """Their question got no answer, so a "bad" that follows is not about the answer before."""
        with self._db.write() as session:
            session.exec(delete(Turn).filter_by(chat=who.chat, thread=who.event.thread, user=who.user))

    @threaded
    def set(self, chat: str, **fields: Any) -> None:
        with self._db.write() as session:
            session.add((session.get(Chat, chat) or Chat(id=chat)).sqlmodel_update(fields))

    @threaded
    def move(self, platform: str, old: str, new: str) -> None:
        before, after = f"{platform}:{old}", f"{platform}:{new}"
        with self._db.write() as session:
            row = session.get(Chat, before) or Chat(id=before)
            if not row.moved_to and not session.get(Chat, after):
                session.add(Chat(**row.model_dump()).sqlmodel_update({"id": after}))
            session.add(row.sqlmodel_update({"moved_to": new}))
            for turn in session.exec(select(Turn).filter_by(chat=before)).all():
                if not session.get(Turn, (after, turn.thread, turn.user)):
                    turn.chat = after
            session.exec(update(Exchange).filter_by(chat=before).values(chat=after))
            session.exec(
                update(Outgoing).filter_by(platform=platform, chat=old, status="waiting").values(chat=new)
            )

    @lookup
    def _known(
        self, platform: str, access: Access, event: Event
    ) -> tuple[Chat | None, Turn | None, str | None]:
        where = {
            "chat": f"{platform}:{event.chat}",
            "thread": event.thread,
            "user": f"{platform}:{event.sender}",
        }
        with self._db.engine.connect() as connection:
            review_chat = current_id(connection, platform, access.review_chat) if access.review_chat else None
            return _CHAT.first(connection, **where), _TURN.first(connection, **where), review_chat

    @threaded
    def _note_spoke(self, turn: Turn, key: str) -> None:
        same = {name: getattr(turn, name) for name in ("chat", "thread", "user", "exchange_id")}
        with self._db.write() as session:
            session.exec(update(Turn).filter_by(**same).values(spoke_in=key))


def _vote_target(session: Session, platform: str, event: Event, turn: Turn | None) -> int | None:
    if event.ref:
        return session.exec(select(Exchange.id).filter_by(event=event.ref)).first()
    chat = f"{platform}:{event.chat}"
    if event.follows:  # to write in a thread is to reply to one's own answer there, or else to its latest
        turn = turn or session.exec(_NEWEST_TURNS.filter_by(chat=chat, thread=event.thread)).first()
        if turn:
            return turn.exchange_id
    if event.reply_to:
        sent = _SENT.filter_by(platform=platform, chat=event.chat, message_id=event.reply_to)
        if replied := session.exec(sent).first():
            return replied
    # It opens a thread, so it can mean only an answer elsewhere.
    if event.addressed and event.thread == event.id:
        turn = session.exec(_NEWEST_TURNS.filter_by(chat=chat, user=f"{platform}:{event.sender}")).first()
    return turn.exchange_id if turn and _is_about(turn, event, event_key(platform, event)) else None


def _is_about(turn: Turn, event: Event, key: str) -> bool:
    """Whether a vote that names no answer goes to this one, its sender's last."""
    # By when it was said, so that a vote is not lost to our own downtime.
    age = timedelta(seconds=min(event.at, now().timestamp()) - turn.at.timestamp())
    if event.kind == "reaction" or (event.kind == "edit" and age < timedelta(0)):
        return False
    if event.direct:
        return age <= DIRECT_WINDOW
    to_someone_else = not event.addressed and (event.reply_to or "@" in event.text[:2])
    # `key` matches when this event is being handled again.
    return age <= GROUP_WINDOW and turn.spoke_in in (None, key) and not to_someone_else
