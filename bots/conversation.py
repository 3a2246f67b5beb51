"""The conversation, written once for every platform: an event comes in, and perhaps a reply goes out."""

import logging
import re
from collections.abc import Callable
from functools import partial

from sqlmodel import Session

from askloop.audit.auditor import Auditor
from askloop.bots import views
from askloop.bots.adapter import Event
from askloop.bots.chats import Chats, Reply, Standing
from askloop.bots.commands import COMMANDS, Commands
from askloop.bots.pace import Pace
from askloop.bots.votewords import TypedVote, VoteParser
from askloop.config.errors import AskloopError, NotFound, Outage, Refusal
from askloop.config.language import detect, has_chinese, say
from askloop.config.settings import Access, Settings
from askloop.kb.answer.pipeline import Draft
from askloop.kb.knowledge import Knowledge
from askloop.kb.llm.base import OnText
from askloop.kb.text import asks
from askloop.review.desk import Desk
from askloop.review.exchanges import Asker
from askloop.store.database import Database

log = logging.getLogger(__name__)

VERDICTS = {"good": True, "bad": False, "withdraw": None}
FOR_ALL = {"start", "help", "whoami", "vote", *VERDICTS}
NAMES = {*FOR_ALL, *COMMANDS}

_COMMAND = re.compile(r"(?s)([/!／！])([A-Za-z]+)(?:\s+(.*))?")

# An answer. Its receiver calls it inside a write transaction, so that the exchange is stored with the reply.
Unstored = Callable[[Session], Reply]


class Conversation:
    def __init__(
        self, db: Database, settings: Settings, knowledge: Knowledge, desk: Desk, auditor: Auditor
    ) -> None:
        self._settings = settings
        self._assistants = knowledge.assistants
        self._desk = desk
        self._votes = VoteParser(settings.votes)
        self._pace = Pace(settings.limits.questions_per_minute)
        self.chats = Chats(db)
        self._commands = Commands(db, knowledge.assistants, desk, auditor, self.chats)

    async def handle(
        self, platform: str, access: Access, prefix: str, event: Event, on_text: OnText | None = None
    ) -> Reply | Unstored | None:
        """Handling an event again, as after a crash, stores nothing twice."""
        if event.kind == "moved":
            await self.chats.move(platform, event.chat, event.text)
        if event.kind in ("moved", "nudge"):
            return None
        who = await self.chats.standing(platform, access, prefix, event, self._settings.language)
        try:
            return await self._respond(who, on_text)
        except Outage as error:
            log.error("%s", error)
            return who.reply("outage") if _addressed(who) else None
        except AskloopError as error:
            return Reply(error.say(who.language), quiet=event.kind == "button")

    async def _respond(self, who: Standing, on_text: OnText | None) -> Reply | Unstored | None:
        event = who.event
        text = event.text.strip()
        if event.kind == "reaction":
            verdict, _, reason = text.partition(" ")
            await self._react(who, verdict, reason)
            return None
        if command := _command(event.kind, text, _addressed(who)):
            return None if event.kind == "edit" else await self._run(who, *command)

        vote = self._votes.parse(text)
        if not vote or has_chinese(text):  # "good" is typed in every language
            who.language = detect(text) or who.language
        if not who.open:
            return _closed(who) if _addressed(who) else None
        if vote:
            return await self._vote(who, vote, await self.chats.vote_target(who))
        if _addressed(who):
            if event.kind == "media":
                return who.reply("text_only")
            return await self._ask(who, text, on_text) if text else await self._greet(who)
        in_their_thread = event.follows and who.turn is not None
        if event.kind == "message" and (in_their_thread or (who.unprompted and not event.reply_to)):
            return await self._chime_in(who, text)
        return None

    async def _run(self, who: Standing, name: str, arguments: str) -> Reply | None:
        if name == "whoami":
            return who.reply(name, user=who.event.sender, platform=who.platform, chat=who.event.chat)
        if not who.open and not (who.moderator and name in ("allow", "bind")):
            return _closed(who)
        if name in COMMANDS:
            return await self._commands.run(who, name, arguments)
        if name in VERDICTS:
            target = await self.chats.vote_target(who)
            who.event.addressed = True  # only now: a command gets a reply, but reaches no further than a word
            return await self._vote(who, TypedVote(VERDICTS[name], arguments), target)
        if name == "vote":
            if not (pressed := re.fullmatch(r"(\d{1,9}) (good|bad|withdraw)", arguments)):
                raise Refusal("usage", usage=f"{who.prefix}vote ID good|bad|withdraw")
            # A button's data can be forged, so it reaches only the answers of its own chat.
            exchange = await self._desk.exchanges.get(int(pressed[1]))
            if exchange.chat != who.chat:
                raise NotFound("no_answer", id=exchange.id)
            who.language = exchange.language
            return await self._vote(who, TypedVote(VERDICTS[pressed[2]]), exchange.id)
        if name == "help":
            keys = ["help", "moderator_help"] if who.moderator else ["help"]
            return Reply("\n\n".join(say(who.language, key, p=who.prefix) for key in keys))
        return await self._greet(who) if name == "start" else who.reply("unknown_command", p=who.prefix)

    async def _greet(self, who: Standing) -> Reply:
        return Reply(
            (await self._assistants.get(who.assistant)).options.greeting or say(who.language, "greeting")
        )

    async def _vote(self, who: Standing, vote: TypedVote, target: int | None) -> Reply | None:
        if target is None:
            meant_for_us = (who.event.direct or who.event.addressed) and who.event.kind != "edit"
            return who.reply("nothing_to_vote_on") if meant_for_us else None
        case = await self._desk.votes.cast(target, who.user, vote.good, vote.reason)
        reply = who.reply({True: "voted_good", False: "voted_bad", None: "withdrawn"}[vote.good], id=case)
        reply.quiet = who.event.kind == "button"
        return reply

    async def _react(self, who: Standing, verdict: str, detail: str) -> None:
        if not (who.open and (target := await self.chats.vote_target(who))):
            return
        # Removing an old 👍 must not take back the 👎 that has replaced it.
        if (
            verdict == "withdraw"
            and detail
            and await self._desk.votes.of(target, who.user) != VERDICTS[detail]
        ):
            return
        await self._desk.votes.cast(target, who.user, VERDICTS[verdict], detail)

    async def _ask(self, who: Standing, text: str, on_text: OnText | None) -> Reply | Unstored | None:
        if who.platform != "terminal" and not self._pace.allows(who.user, who.event.at):
            if not self._pace.is_due_a_word(who.user, who.event.at):
                return None
            await self.chats.end_turn(who)
            return who.reply("too_fast", limit=self._pace.limit)
        try:
            draft = await self._desk.exchanges.draft(text, _asker(who), who.assistant, who.language, on_text)
        except AskloopError:
            await self.chats.end_turn(who)
            raise
        return partial(self._store, who, draft)

    async def _chime_in(self, who: Standing, text: str) -> Reply | Unstored | None:
        """Chatter that gets no confident answer leaves no trace."""
        try:
            draft = await self._desk.exchanges.draft(
                text, _asker(who), who.assistant, who.language, only_if_confident=True
            )
        except Refusal:
            return None
        if draft.outcome not in ("answered", "curated") or not self._pace.allows(who.user, who.event.at):
            return None
        return partial(self._store, who, draft)

    def _store(self, who: Standing, draft: Draft, session: Session) -> Reply:
        exchange = self._desk.exchanges.keep(session, draft, _asker(who))
        if exchange.outcome == "smalltalk":
            return Reply(exchange.text)
        return views.answer_reply(exchange.text, exchange.id, who.key, who.language)


def _command(kind: str, text: str, addressed: bool) -> tuple[str, str] | None:
    """The name and arguments of the command that an event is, if it is one."""
    if kind == "joined":
        return "start", ""
    if kind in ("button", "slash"):
        name, arguments = [*text.split(maxsplit=1), "", ""][:2]
        name = name.lower() or "help"
        # "/askloop show me the wiring" is a question.
        fits = name in COMMANDS and re.fullmatch(COMMANDS[name].arguments, arguments, re.DOTALL)
        return (name, arguments) if kind == "button" or fits or (name in NAMES and not arguments) else None
    if not (typed := _COMMAND.fullmatch(text)):
        return None
    name = typed[2].lower()
    return (
        (name, typed[3] or "") if name in NAMES or (addressed and typed[1] == "/" and not typed[3]) else None
    )


def _addressed(who: Standing) -> bool:
    event = who.event
    return event.direct or event.addressed or (event.follows and who.turn is not None and asks(event.text))


def _asker(who: Standing) -> Asker:
    return Asker(who.user, who.chat, who.event.thread, who.key)


def _closed(who: Standing) -> Reply:
    return who.reply("barred" if who.event.barred else "closed", chat=who.event.chat)
