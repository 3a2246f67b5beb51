"""The chat API, in the shape that MaxKB-style clients use."""

import asyncio
import json
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, Literal

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict

from askloop.accounts import Throttled, User
from askloop.config.errors import AskloopError
from askloop.config.language import detect, say
from askloop.review.exchanges import Asker
from askloop.web import api_chats
from askloop.web.guard import App, Caller, needs
from askloop.web.replies import Envelope, Text, ok

router = APIRouter(prefix="/api/application", tags=["chat"], dependencies=needs("asker"))

VOTES = {"0": True, "1": False, "-1": None}
MODES = {"embedding": "vector", "keywords": "keyword", "blend": "hybrid"}


class Body(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, protected_namespaces=())


class ModelSetting(Body):
    system: Text | None = None
    prompt: Text | None = None


class NoReferences(Body):
    status: Literal["ai_questioning", "designated_answer"]
    value: Text | None = None


class DatasetSetting(Body):
    top_n: int | None = None
    similarity: float | None = None  # the confidence below which it declines
    max_paragraph_char_number: int | None = None
    search_mode: Literal["embedding", "keywords", "blend"] | None = None
    no_references_setting: NoReferences | None = None


class Opening(Body):
    id: Text = "default"
    model_setting: ModelSetting | None = None
    dataset_setting: DatasetSetting | None = None
    dataset_id_list: list[Text] | None = None

    def options(self) -> dict[str, Any]:
        model, search = self.model_setting or ModelSetting(), self.dataset_setting or DatasetSetting()
        options = {
            "system_prompt": model.system,
            "template": model.prompt,
            "passages": search.top_n,
            "decline_below": search.similarity,
            "context_characters": search.max_paragraph_char_number,
            "mode": MODES.get(search.search_mode or ""),
        }
        if fallback := search.no_references_setting:
            fixed = fallback.status == "designated_answer"
            options |= {
                "no_source": "message" if fixed else "model",
                "no_source_message": fallback.value if fixed else None,
            }
        return {name: value for name, value in options.items() if value is not None}


class Asking(Body):
    message: Text
    re_chat: bool = False  # ask the model again, rather than the cache


class Voting(Body):
    vote_status: Literal["0", "1", "-1", 0, 1, -1]  # good, bad, none
    reason: Text = ""


def keep_pace(request: Request, user: User) -> None:
    """An asker's account stands for one person, and has a chat user's limit."""
    pace = request.app.state.pace
    if user.role == "asker" and not pace.allows(user.asker, time.time()):
        raise Throttled("too_fast", limit=pace.limit)


@router.post("/chat/open", response_model=Envelope)
async def open_chat(body: Opening, app: App, user: Caller) -> Response:
    """Returns the chat's id. Settings apply to this chat alone, and need an admin."""
    if (body.options() or body.dataset_id_list is not None) and not user.may_act_as("admin"):
        raise HTTPException(403, "Only an admin may send settings.")
    return ok(await api_chats.open_chat(app, user, body.id, body.options(), body.dataset_id_list))


@router.post(
    "/chat_message/{chat_id}",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}},
)
async def send_message(chat_id: str, body: Asking, request: Request, app: App, user: Caller) -> Response:
    """Server-sent events. Their `content` adds up to the answer, and the last one's `text` is all of it."""
    assistant = await api_chats.assistant_of(app, user, chat_id)
    question = app.knowledge.checked(body.message)
    keep_pace(request, user)
    asker = Asker(user.asker, f"web:{chat_id}", event=str(uuid.uuid4()))
    written, sent, changed = "", "", asyncio.Event()

    def on_text(text: str) -> None:
        nonlocal written
        written = text
        changed.set()

    def event(content: str, is_end: bool = False, **more: object) -> str:
        fields = {
            "id": asker.event,
            "chat_id": chat_id,
            "content": content,
            "is_end": is_end,
            "operate": True,
            **more,
        }
        return f"data: {json.dumps(fields)}\n\n"

    async def stream() -> AsyncIterator[str]:
        nonlocal sent
        asking = asyncio.create_task(
            app.review.exchanges.ask(question, asker, assistant, on_text=on_text, again=body.re_chat)
        )
        asking.add_done_callback(lambda _: changed.set())
        try:
            while not asking.done():
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), 0.25)
                changed.clear()
                if await request.is_disconnected():
                    return
                if written != sent and written.startswith(sent):
                    fresh, sent = written[len(sent) :], written
                    yield event(fresh)
        finally:
            asking.cancel()
        language = detect(question) or "en"
        try:
            text, stored = asking.result().text, True
        except AskloopError:
            text, stored = say(language, "outage"), False
        # What was sent cannot be taken back, so a client that only appends is told to disregard it.
        yield event(
            text[len(sent) :] if text.startswith(sent) else f"\n\n{say(language, 'disregard')}\n\n{text}"
        )
        yield event("", True, text=text, operate=stored)

    return StreamingResponse(stream(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


@router.get("/chat/{chat_id}/chat_record/{record_id}", response_model=Envelope)
async def read_record(chat_id: str, record_id: str, app: App, user: Caller) -> Response:
    kbs = (await api_chats.assistant_of(app, user, chat_id)).kbs
    answer = await api_chats.find_record(app, chat_id, record_id)
    vote = await app.review.votes.of(answer.id, user.asker)
    paragraphs = [
        {
            "id": hit.id,
            "title": hit.location,
            "content": hit.text,
            "document_id": hit.document_id,
            "document_name": hit.document,
            "dataset_id": hit.kb_id,
            "similarity": hit.score,
            "cited": hit.cited,
        }
        for hit in answer.sources
    ]
    return ok(
        {
            "id": record_id,
            "chat_id": chat_id,
            "problem_text": answer.question,
            "answer_text": answer.text,
            "paragraph_list": paragraphs,
            "dataset_list": [
                {"id": id, "name": kbs.get(id)} for id in dict.fromkeys(h.kb_id for h in answer.sources)
            ],
            "message_tokens": answer.tokens_in,
            "answer_tokens": answer.tokens_out,
            "run_time": answer.seconds,
            "vote_status": next(status for status, good in VOTES.items() if good is vote),
        }
    )


@router.put("/chat/{chat_id}/chat_record/{record_id}/vote", response_model=Envelope)
async def vote(chat_id: str, record_id: str, body: Voting, app: App, user: Caller) -> Response:
    """`vote_status` is "0" for good, "1" for bad, and "-1" to withdraw."""
    await api_chats.assistant_of(app, user, chat_id)
    answer = await api_chats.find_record(app, chat_id, record_id)
    await app.review.votes.cast(answer.id, user.asker, VOTES[str(body.vote_status)], body.reason)
    return ok(True)
