"""Slack, by Socket Mode or the signed Events API."""

import asyncio
import html
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import aiohttp
from slack_bolt import BoltResponse
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp, AsyncBoltRequest
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.webhook.async_client import AsyncWebhookClient

from askloop.bots.adapter import (
    Abilities,
    Adapter,
    Event,
    Host,
    Message,
    Rate,
    Request,
    Response,
    Retry,
    Undeliverable,
)
from askloop.bots.markup import Span, plain
from askloop.config import settings
from askloop.config.errors import AskloopError
from askloop.config.settings import revealed
from askloop.kb.read.blocks import linked

log = logging.getLogger(__name__)

Json = dict[str, Any]

SCOPES = {
    "app_mentions:read",
    "channels:history",
    "chat:write",
    "commands",
    "groups:history",
    "im:history",
    "reactions:read",
}
REACTIONS = {"+1": "good", "thumbsup": "good", "-1": "bad", "thumbsdown": "bad"}
BAD_TOKEN = (
    "invalid_auth",
    "not_authed",
    "token_revoked",
    "token_expired",
    "account_inactive",
    "not_allowed_token_type",
)
PASSING = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
MOST_SPANS = 40

_URL = re.compile(r"(https?://[!#-;=?-~]*[\w/=])", re.ASCII)


class Slack(Adapter[settings.Slack]):
    abilities = Abilities(limit=3000, buttons=True, edits=1.5, rates=(Rate(3, 3),))

    def __init__(self, settings: settings.Slack, host: Host) -> None:
        super().__init__(settings, host)
        # The outbox does the retrying. Its debug log would show tokens, so the SDK gets a quieter one.
        self._log = logging.getLogger(f"{__name__}.sdk")
        self._log.setLevel(logging.WARNING)
        self._client = AsyncWebClient(
            revealed(settings.bot_token),
            settings.api_url.rstrip("/") + "/",
            retry_handlers=[],
            logger=self._log,
        )
        self._identity: AuthorizeResult | None = None
        self._identifying = asyncio.Lock()
        self._bolt = AsyncApp(
            client=AsyncWebClient(base_url=self._client.base_url, logger=self._log),
            authorize=lambda: self._authorize(),  # Bolt would pass a method its `self` again
            signing_secret=revealed(settings.signing_secret),
            request_verification_enabled=bool(settings.signing_secret),
            logger=self._log,
        )
        # As middleware, this runs before Bolt acknowledges. A listener would run after.
        self._bolt.use(self._take)

    async def check(self) -> str:
        with _translated("slack.bot_token"):
            identity = await self._client.auth_test()
        granted = {key.lower(): value for key, value in identity.headers.items()}.get("x-oauth-scopes")
        if granted and (missing := SCOPES.difference(granted.replace(" ", "").split(","))):
            raise AskloopError(
                f"The Slack app lacks the scopes {', '.join(sorted(missing))}. Add them and reinstall it."
            )
        if self.settings.app_token:
            await self._socket_url()
        return f"@{identity['user']} in {identity['team']}"

    async def listen(self) -> None:
        await self._authorize()
        if not self.settings.app_token:
            log.info("Slack is live, by the Events API.")
            return
        handler = AsyncSocketModeHandler(
            self._bolt, revealed(self.settings.app_token), self._log, self._client, ping_interval=5
        )
        try:
            handler.client.wss_uri = await self._socket_url()
            await asyncio.wait_for(handler.connect_async(), 30)  # type: ignore[no-untyped-call]
            log.info("Slack is live, by Socket Mode.")
            down = 0
            while down < 2:  # the SDK handles a planned disconnect at once, but is slow to notice a drop
                await asyncio.sleep(0.5)
                down = 0 if await handler.client.is_connected() else down + 1
            raise Retry("the socket closed", after=0.1)
        finally:
            await handler.close_async()  # type: ignore[no-untyped-call]

    async def webhook(self, request: Request) -> Response:
        if not self.settings.signing_secret or request.method != "POST":
            return Response(404)
        try:
            bolt_request = AsyncBoltRequest(body=request.body.decode(), headers=dict(request.headers))
        except (ValueError, AttributeError, TypeError, KeyError):
            return Response(400)
        if not request.headers.get("x-slack-request-timestamp", "").isdecimal():
            return Response(401)
        response = await self._bolt.async_dispatch(bolt_request)
        return Response(
            response.status, response.body, response.first_headers().get("content-type", "text/plain")
        )

    async def send(self, message: Message) -> str | None:
        with _translated("slack.bot_token"):
            try:
                if not message.quiet:
                    return await self.preview(message)
                await self._client.chat_postEphemeral(
                    user=message.context["user"], thread_ts=message.thread or None, **_content(message)
                )
            except SlackApiError as refusal:
                # A slash command also works where the bot is no member.
                url = message.context.get("response_url")
                if not url or _error(refusal) not in ("not_in_channel", "channel_not_found"):
                    raise
                sent = await AsyncWebhookClient(url, logger=self._log).send_dict(_content(message))
                if sent.status_code != 200:
                    raise (Retry if sent.status_code >= 429 else Undeliverable)(
                        f"status {sent.status_code}"
                    ) from None
        return None

    async def preview(self, message: Message) -> str:
        """By edits: Slack's own streams can only append, so half an answer could not be taken back."""
        if message.preview:
            try:
                await self._client.chat_update(ts=message.preview, **_content(message))
                return message.preview
            except SlackApiError as refusal:
                if _error(refusal) != "message_not_found":
                    raise
        sent = await self._client.chat_postMessage(
            thread_ts=message.thread or None,
            mrkdwn=False,
            unfurl_links=False,
            unfurl_media=False,
            **_content(message),
        )
        return str(sent["ts"])

    def size(self, spans: list[Span]) -> int:
        return len(html.escape(plain(spans), quote=False)) + self.abilities.limit * (len(spans) > MOST_SPANS)

    async def _socket_url(self) -> str:
        with _translated("slack.app_token"):
            return str(
                (await self._client.apps_connections_open(app_token=revealed(self.settings.app_token)))["url"]
            )

    async def _authorize(self) -> AuthorizeResult:
        async with self._identifying:
            if not self._identity:
                with _translated("slack.bot_token"):
                    identity = await self._client.auth_test()
                self._identity = AuthorizeResult.from_auth_test_response(
                    bot_token=self._client.token, auth_test_response=identity
                )
        return self._identity

    async def _take(self, body: Json) -> BoltResponse:
        assert self._identity
        payload = body.get("event") or {}
        if "command" in body:
            event: Event | None = _slash(body)
        elif body.get("type") == "block_actions":
            event = _button(body)
        elif payload.get("type") in ("reaction_added", "reaction_removed"):
            event = _reaction(payload)
        else:
            event = _message(payload, self._identity.bot_user_id or "")
        if event:
            event.barred = not self.settings.outsiders and self._is_outsider(body, event)
            await self.host.receive(event)
        return BoltResponse(status=200, body="")

    def _is_outsider(self, body: Json, event: Event) -> bool:
        assert self._identity
        payload = body.get("event") or {}
        team = payload.get("user_team") or payload.get("team") or body.get("user", {}).get("team_id")
        if team:
            return team not in (self._identity.team_id, self._identity.enterprise_id)
        # A reaction names no team, so in a shared channel it could be anyone's.
        return bool(body.get("is_ext_shared_channel")) and event.sender not in self.settings.moderators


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


def _content(message: Message) -> Json:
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


def _error(refusal: SlackApiError) -> str:
    data = getattr(refusal.response, "data", None)
    return str(data.get("error", "")) if isinstance(data, dict) else ""


@contextmanager
def _translated(setting: str) -> Iterator[None]:
    try:
        yield
    except SlackApiError as refusal:
        error, response = _error(refusal), refusal.response
        if error in BAD_TOKEN:
            raise AskloopError(f"Slack rejected {setting} ({error}).") from None
        if error == "ratelimited" or getattr(response, "status_code", 0) == 429:
            raise Retry("rate limited", float(response.headers.get("Retry-After", 1))) from None
        if error in PASSING or getattr(response, "status_code", 500) >= 500 or not error:
            raise Retry(f"Slack failed ({error or 'server error'})") from None
        raise Undeliverable(error) from None
    except (aiohttp.ClientError, TimeoutError) as failure:
        raise Retry(f"cannot reach Slack ({type(failure).__name__})") from None
