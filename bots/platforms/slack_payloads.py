"""Slack's payloads, to events and from messages."""

import html
import re
from typing import Any

from askloop.bots.adapter import Event, Message
from askloop.kb.read.blocks import linked

Json = dict[str, Any]

REACTIONS = {"+1": "good", "thumbsup": "good", "-1": "bad", "thumbsdown": "bad"}

_URL = re.compile(r"(https?://[!#-;=?-~]*[\w/=])", re.ASCII)


def event_of(body: Json, me: str) -> Event | None:
    payload = body.get("event") or {}
    if "command" in body:
        return _slash(body)
    if body.get("type") == "block_actions":
        return _button(body)
    if payload.get("type") in ("reaction_added", "reaction_removed"):
        return _reaction(payload)
    return _message(payload, me)


def _message(payload: Json, me: str) -> Event | None:
    """A mention arrives twice, as `message` and `app_mention`. Both give the same event."""
    kinds, subtypes = ("message", "app_mention"), (None, "thread_broadcast", "file_share")
    if (
        payload.get("type") not in kinds
        or payload.get("subtype") not in subtypes
        or "bot_id" in payload
        or "user" not in payload
    ):
        return None
    text, mentions = re.subn(rf"<@{me}(?:\|[^>]*)?>[,:]?", "", payload.get("text") or "")
    direct = payload.get("channel_type") == "im"
    return Event(
        payload["ts"],
        payload["channel"],
        payload["user"],
        _unescaped(text),
        "media" if payload.get("files") and not text.strip() else "message",
        direct,
        addressed=bool(mentions),
        follows="thread_ts" in payload and "<@" not in text,
        thread=payload.get("thread_ts") or ("" if direct else payload["ts"]),
        reply_to=payload.get("thread_ts", ""),
        at=float(payload["ts"]),
    )


def _reaction(payload: Json) -> Event | None:
    verdict, item = REACTIONS.get(payload["reaction"].partition("::")[0]), payload["item"]
    if not verdict or item.get("type") != "message":
        return None
    text = verdict if payload["type"] == "reaction_added" else f"withdraw {verdict}"
    return Event(
        payload["event_ts"],
        item["channel"],
        payload["user"],
        text,
        "reaction",
        item["channel"].startswith("D"),
        reply_to=item["ts"],
    )


def _button(body: Json) -> Event | None:
    if not (body.get("actions") and body.get("channel")):
        return None
    action, chat, user = body["actions"][0], body["channel"]["id"], body["user"]["id"]
    thread = (body.get("message") or {}).get("thread_ts", "")
    context = {"user": user, "response_url": body.get("response_url")}
    return Event(
        action["action_ts"],
        chat,
        user,
        action.get("value", ""),
        "button",
        chat.startswith("D"),
        True,
        thread=thread,
        context=context,
    )


def _slash(body: Json) -> Event:
    chat, context = body["channel_id"], {"response_url": body.get("response_url")}
    return Event(
        body["trigger_id"],
        chat,
        body["user_id"],
        _unescaped(body.get("text", "")),
        "slash",
        chat.startswith("D"),
        True,
        context=context,
    )


def _unescaped(text: str) -> str:
    """Slack's markup for links, channels and emoji, back to what was typed."""
    text = re.sub(r"<#(\w+)(?:\|[^>]*)?>", r"\1", text)
    text = re.sub(r"<(?![@!])([^>|]+)(?:\|([^>]*))?>", lambda link: linked(link[2] or link[1], link[1]), text)
    text = re.sub(
        r":(\+1|thumbsup|-1|thumbsdown):(?::skin-tone-\d:)?",
        lambda m: "👍" if REACTIONS[m[1]] == "good" else "👎",
        text,
    )
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def content_of(message: Message) -> Json:
    """Rich text is never parsed, so nothing in it can ping or format. `text` serves notifications."""
    sections = [
        {
            "type": "rich_text_preformatted" if span.code else "rich_text_section",
            "elements": [
                {"type": "link", "url": piece} if number % 2 else {"type": "text", "text": piece}
                for number, piece in enumerate([span.text] if span.code else _URL.split(span.text))
                if piece
            ],
        }
        for span in message.spans
    ]
    blocks: list[Json] = [{"type": "rich_text", "elements": sections}]
    buttons = [{"text": {"type": "plain_text", "text": b.label}, "value": b.command} for b in message.buttons]
    if message.votable:
        feedback = {
            "type": "feedback_buttons",
            "action_id": "vote",
            "positive_button": buttons[0],
            "negative_button": buttons[1],
        }
        blocks.append({"type": "context_actions", "elements": [feedback]})
    elif buttons:
        blocks.append(
            {
                "type": "actions",
                "elements": [{"type": "button", "action_id": f"b{n}", **b} for n, b in enumerate(buttons)],
            }
        )
    return {
        "channel": message.chat,
        "text": html.escape(message.text, quote=False),
        "blocks": blocks,
        "parse": "none",
    }
