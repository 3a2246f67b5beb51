"""The chats that API clients open. Each belongs to one account."""

import uuid
from dataclasses import replace
from typing import Any

from sqlalchemy import bindparam
from sqlmodel import select

from askloop.accounts import User
from askloop.config.errors import NotFound
from askloop.core import Askloop
from askloop.kb.assistants import Assistant, checked_options
from askloop.review.exchanges import Answer
from askloop.store.statements import Statement
from askloop.store.tables import ApiChat, Exchange, KnowledgeBase
from askloop.store.threads import threaded

_CHAT = Statement(select(ApiChat).filter_by(id=bindparam("id"), account_id=bindparam("account_id")))


@threaded
def open_chat(
    app: Askloop, user: User, assistant: str, options: dict[str, Any], kbs: list[str] | None
) -> str:
    """The assistant and the KBs go by name or by id."""
    by_id = {str(known.id): known for known in app.assistants.current()}
    chosen = by_id.get(assistant) or app.assistants.find(assistant)
    checked_options(chosen.options.model_dump() | options)
    with app.db.write() as session:
        known = {key: kb.id for kb in session.exec(select(KnowledgeBase)) for key in (str(kb.id), kb.name)}
        if missing := [kb for kb in kbs or () if kb not in known]:
            raise NotFound("no_kb", name=missing[0])
        ids = None if kbs is None else [known[kb] for kb in kbs]
        chat = ApiChat(
            id=str(uuid.uuid4()), account_id=user.id, assistant_id=chosen.id, options=options, kbs=ids
        )
        session.add(chat)
        return chat.id


@threaded
def assistant_of(app: Askloop, user: User, chat_id: str) -> Assistant:
    """As this chat sees it. Another account's chat is as good as absent."""
    if not (chat := _CHAT.first(app.db.engine, id=chat_id, account_id=user.id)):
        raise NotFound("no_chat", id=chat_id)
    assistant = app.assistants.find(chat.assistant_id)
    if chat.kbs is not None:
        with app.db.read() as session:
            kbs = {kb.id: kb.name for kb in session.exec(select(KnowledgeBase)) if kb.id in chat.kbs}
        assistant = replace(assistant, kbs=kbs)
    return replace(assistant, options=checked_options(assistant.options.model_dump() | chat.options))


@threaded
def find_record(app: Askloop, chat_id: str, record_id: str) -> Answer:
    with app.db.read() as session:
        exchange = session.exec(select(Exchange).filter_by(chat=f"web:{chat_id}", event=record_id)).first()
        if not exchange:
            raise NotFound("no_answer", id=record_id)
        return Answer.of(exchange)
