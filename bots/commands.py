"""The moderators' commands. Each is a thin call into `review` or `audit`."""

import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from askloop.audit.auditor import Auditor
from askloop.audit.pages import summary
from askloop.audit.stats import gather_stats
from askloop.bots import views
from askloop.bots.adapter import Button
from askloop.bots.chats import Chats, Reply, Standing
from askloop.config.errors import NotFound, Refusal
from askloop.config.language import say
from askloop.kb.assistants import Assistants
from askloop.review.cases import Remedy
from askloop.review.desk import Desk
from askloop.store.database import Database

PAGE = 10
_ID = r"[#＃]?(\d{1,9})"
_PAGE = r"([1-9]\d{0,5})?"
_CHAT = r"(\S{1,200})?"


class Command(NamedTuple):
    usage: str
    arguments: str  # a pattern, whose groups are passed to the method
    private: bool = False  # it shows other people's questions
    unlimited: bool = False  # it reaches beyond one KB


COMMANDS = {
    "pending": Command("[PAGE]", _PAGE, private=True),
    "gaps": Command("[PAGE]", _PAGE, private=True),
    "show": Command("ID", _ID, private=True),
    # "2, 4" is two ids.
    "approve": Command("ID[: ANSWER]", rf"{_ID}(?![\s,，#]+[\d\s,，#]+$)(?:[\s:：,，]+(.+))?"),
    "use": Command("ID N|FILE", rf"{_ID}\s+(.+)"),
    "synonym": Command("ID WORD = WORD", rf"{_ID}\s+(.+)"),
    "reject": Command("ID", rf"{_ID}(?:\s+[^\d\s#].*)?"),
    "undo": Command("ID", _ID),
    "auto": Command("", ""),
    "audit": Command("", "", private=True, unlimited=True),
    "stats": Command("", "", private=True, unlimited=True),
    "allow": Command("[CHAT]", _CHAT, unlimited=True),
    "deny": Command("[CHAT]", _CHAT, unlimited=True),
    "bind": Command("ASSISTANT [CHAT]", rf"(\S+)\s*{_CHAT}", unlimited=True),
    "unprompted": Command("on|off [CHAT]", rf"(on|off)(?:\s+{_CHAT})?", unlimited=True),
}


class Commands:
    def __init__(
        self, db: Database, assistants: Assistants, desk: Desk, auditor: Auditor, chats: Chats
    ) -> None:
        self._db = db
        self._assistants = assistants
        self._cases = desk.cases
        self._decisions = desk.decisions
        self._auditor = auditor
        self._chats = chats

    async def run(self, who: Standing, name: str, arguments: str) -> Reply:
        command = COMMANDS[name]
        if not who.moderator:
            raise Refusal("moderators_only")
        if command.unlimited and who.scope is not None:
            raise Refusal("unlimited_only")
        if command.private and not who.private:
            raise Refusal("private_only")
        if not (given := re.fullmatch(command.arguments, arguments, re.DOTALL)):
            raise Refusal("usage", usage=f"{who.prefix}{name} {command.usage}".strip())
        method: Callable[..., Awaitable[Reply]] = getattr(self, f"_{name}")
        return await method(who, *given.groups())

    async def _pending(self, who: Standing, page: str | None) -> Reply:
        return await self._list(who, "pending", "pending", int(page or 1))

    async def _gaps(self, who: Standing, page: str | None) -> Reply:
        return await self._list(who, "gap", "gaps", int(page or 1))

    async def _list(self, who: Standing, status: str, command: str, page: int) -> Reply:
        if not (count := await self._cases.count(status, who.scope)):
            return who.reply(f"none_{command}")
        cases = await self._cases.list(status, PAGE, (page - 1) * PAGE, who.scope)
        reply = views.case_list(say(who.language, command, count=count), cases, who.language)
        if count > page * PAGE:
            reply.text += "\n" + say(who.language, "next_page", p=who.prefix, command=command, page=page + 1)
        return reply

    async def _show(self, who: Standing, id: str) -> Reply:
        case = await self._cases.get(int(id), who.scope)
        reply = views.case_details(case, who.language)
        if case.status == "pending":
            reply.text += "\n\n" + say(who.language, "case_hint", p=who.prefix, id=case.id)
        return reply

    async def _approve(self, who: Standing, id: str, answer: str | None) -> Reply:
        return await self._fix(who, int(id), Remedy(answer))

    async def _use(self, who: Standing, id: str, target: str) -> Reply:
        if passage := re.fullmatch(r"p(\d{1,9})", target):
            return await self._fix(who, int(id), Remedy(passage=int(passage[1])))
        if not re.fullmatch(r"\d{1,2}", target):
            return await self._fix(who, int(id), Remedy(document=target))
        candidates = (await self._cases.get(int(id), who.scope)).sources
        if not 1 <= int(target) <= len(candidates):
            raise NotFound("no_candidate", id=id, number=target)
        return await self._fix(who, int(id), Remedy(passage=candidates[int(target) - 1].id))

    async def _synonym(self, who: Standing, id: str, words: str) -> Reply:
        return await self._fix(who, int(id), Remedy(synonyms=re.split("[=＝,，]", words)))

    async def _fix(self, who: Standing, id: int, remedy: Remedy) -> Reply:
        await self._decisions.approve(id, who.user, remedy, who.scope)
        return _decided(who, "approved_fix" if remedy else "approved_gap", id)

    async def _reject(self, who: Standing, id: str) -> Reply:
        await self._decisions.reject(int(id), who.user, who.scope)
        return _decided(who, "rejected", int(id))

    async def _undo(self, who: Standing, id: str) -> Reply:
        await self._decisions.undo(int(id), who.user, who.scope)
        return who.reply("undone", id=int(id))

    async def _auto(self, who: Standing) -> Reply:
        ids = await self._decisions.auto(who.user, who.scope)
        return who.reply("auto" if ids else "auto_none", ids=", ".join(map(str, ids)))

    async def _audit(self, who: Standing) -> Reply:
        return Reply(summary(await self._auditor.run(announce=False), who.language))

    async def _stats(self, who: Standing) -> Reply:
        return Reply(views.stats_text(await gather_stats(self._db, 7), who.language))

    async def _allow(self, who: Standing, chat: str | None) -> Reply:
        return await self._set(who, chat, "allowed", allowed=True)

    async def _deny(self, who: Standing, chat: str | None) -> Reply:
        return await self._set(who, chat, "denied", allowed=False)

    async def _bind(self, who: Standing, name: str, chat: str | None) -> Reply:
        return await self._set(who, chat, "bound", name, assistant_id=(await self._assistants.get(name)).id)

    async def _unprompted(self, who: Standing, switch: str, chat: str | None) -> Reply:
        return await self._set(who, chat, f"unprompted_{switch}", unprompted=switch == "on")

    async def _set(
        self, who: Standing, chat: str | None, key: str, name: str = "", **fields: object
    ) -> Reply:
        chat = chat or who.event.chat
        # The terminal belongs to the operator, who may name a chat on any platform.
        named = who.platform == "terminal" and ":" in chat
        await self._chats.set(chat if named else f"{who.platform}:{chat}", **fields)
        return who.reply(key, chat=chat, name=name)


def _decided(who: Standing, key: str, id: int) -> Reply:
    return Reply(say(who.language, key, id=id), [Button(say(who.language, "undo_button"), f"undo {id}")])
