"""Checks each part of a home, and names what is wrong."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from askloop.audit.bank import find_bank, read_bank
from askloop.bots.adapter import Retry, Undeliverable
from askloop.bots.inbox import Inbox
from askloop.config.errors import AskloopError
from askloop.core import Askloop
from askloop.kb.llm.base import Prompt
from askloop.service import Service
from askloop.store.state import revisions
from askloop.store.threads import threaded


@dataclass
class Check:
    part: str
    ok: bool
    detail: str


async def examine(app: Askloop) -> list[Check]:
    hub = Service(app).hub
    parts: dict[str, Callable[[], Awaitable[str]]] = {
        "records": partial(_records, app),
        "embedding": partial(_embedding, app),
        "index": partial(_index, app),
        "language model": partial(_language_model, app),
        "synonyms": partial(_synonyms, app),
        "question bank": partial(_bank, app),
        **{name: partial(_platform, app, inbox) for name, inbox in hub.inboxes.items()},
    }
    try:
        return [await _outcome(part, check) for part, check in parts.items()]
    finally:
        await hub.close()


async def _outcome(part: str, check: Callable[[], Awaitable[str]]) -> Check:
    try:
        return Check(part, True, await check())
    except (AskloopError, Retry, Undeliverable) as error:
        return Check(part, False, str(error))


async def _records(app: Askloop) -> str:
    kbs, unread = await app.library.kbs(), await app.library.problems()
    counts = f"{sum(kb.documents for kb in kbs)} documents, {sum(kb.passages for kb in kbs)} passages"
    return f"{app.db.engine.name}; {counts}" + "".join(
        f"; {file.name}: {file.problem}" for file in unread[:5]
    )


async def _embedding(app: Askloop) -> str:
    model = await asyncio.to_thread(app.knowledge.model)
    await asyncio.to_thread(model.questions, ["Does this work?"])
    if model.name != app.settings.embedding.identity:
        raise AskloopError(f"Search still uses {model.name}. Run `askloop reindex` to switch.")
    waiting = await app.knowledge.backlog.size()
    return model.name + (f"; {waiting} passages wait for their vectors" if waiting else "")


async def _index(app: Askloop) -> str:
    repairs = await app.knowledge.verify_indexes()
    return (
        " ".join(repairs)
        or f"{'Weaviate' if app.settings.weaviate.in_use else 'local'}, in step with the records"
    )


async def _language_model(app: Askloop) -> str:
    if not (llm := app.knowledge.llm).service:
        return "none, so answers are quoted"
    await llm.complete(Prompt("Reply with OK.", "Does this work?"))
    return f"{(await llm.model()).name} at {llm.service}"


@threaded
def _synonyms(app: Askloop) -> str:
    app.knowledge.synonyms.refresh(revisions(app.db).fixes)
    if app.knowledge.synonyms.problem:
        raise AskloopError(app.knowledge.synonyms.problem)
    return str(app.home.synonyms) if app.home.synonyms.exists() else "none"


@threaded
def _bank(app: Askloop) -> str:
    path = find_bank(app.home.questions, app.settings.audit.bank)
    return (
        f"{len(read_bank(path)[0])} questions in {path}" if path else "none, so the audit checks fixes only"
    )


async def _platform(app: Askloop, inbox: Inbox) -> str:
    async with app.db.locks.attempt(f"platform-{inbox.platform}") as idle:
        # WeCom allows one connection, so trying the credentials would cut off the running bot.
        detail = await inbox.adapter.check() if idle or inbox.platform != "wecom" else "running, so not tried"
    if not inbox.adapter.settings.moderators:
        detail += f"; no moderators yet ({inbox.platform}.moderators)"
    failed, cause = await inbox.outbox.failures()
    return detail + (f"; messages given up on: {failed}, most recently for: {cause}" if failed else "")
