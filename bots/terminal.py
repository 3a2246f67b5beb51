"""The chat in a terminal, where you are both asker and moderator."""

import uuid

from askloop.bots.adapter import Event, Message
from askloop.bots.chats import Reply, note_answer
from askloop.bots.conversation import Conversation, Unstored
from askloop.bots.notices import Corrections
from askloop.config.settings import Access
from askloop.kb.llm.base import OnText
from askloop.kb.text import clean
from askloop.review.desk import Desk
from askloop.store.database import Database
from askloop.store.threads import threaded

PLATFORM, USER = "terminal", "you"
ACCESS = Access(moderators=[USER])


class Terminal:
    """It needs no inbox or outbox: nothing lies between it and the person."""

    def __init__(self, db: Database, desk: Desk, conversation: Conversation) -> None:
        self._db = db
        self._conversation = conversation
        self._corrections = Corrections(db, desk)

    async def say(self, line: str, on_text: OnText | None = None) -> list[str]:
        event = Event(uuid.uuid4().hex, USER, USER, clean(line))
        replies = []
        if reply := await self._conversation.handle(PLATFORM, ACCESS, "/", event, on_text):
            replies.append(await self._store(reply))
        await self._corrections.send(PLATFORM, ACCESS, lambda _session, reply, _to: replies.append(reply))
        return [reply.text for reply in replies]

    @threaded
    def _store(self, reply: Reply | Unstored) -> Reply:
        with self._db.write() as session:
            reply = reply(session) if callable(reply) else reply
            note_answer(session, PLATFORM, USER, Message(USER, []), reply)
            return reply
