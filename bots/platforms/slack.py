"""Slack, by Socket Mode or the signed Events API."""

import asyncio
import html
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
from askloop.bots.platforms.http import open_session, proxy_for
from askloop.bots.platforms.slack_payloads import Json, content_of, event_of
from askloop.config import settings
from askloop.config.errors import AskloopError
from askloop.config.settings import revealed

log = logging.getLogger(__name__)


SCOPES = {
    "app_mentions:read",
    "channels:history",
    "chat:write",
    "commands",
    "groups:history",
    "im:history",
    "reactions:read",
}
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


class _Socket(AsyncSocketModeHandler):
    async def handle(self, client: Any, req: Any) -> None:
        with suppress(ConnectionError):  # the event is stored, so only its acknowledgement is lost
            await super().handle(client, req)


class Slack(Adapter[settings.Slack]):
    abilities = Abilities(limit=3000, buttons=True, edits=1.5, rates=(Rate(3, 3),))

    def __init__(self, settings: settings.Slack, host: Host) -> None:
        super().__init__(settings, host)
        # The outbox does the retrying. Its debug log would show tokens, so the SDK gets a quieter one.
        self._log = logging.getLogger(f"{__name__}.sdk")
        self._log.setLevel(logging.WARNING)
        self._http = open_session(settings.api_url)
        self._client = AsyncWebClient(
            revealed(settings.bot_token),
            settings.api_url.rstrip("/") + "/",
            session=self._http,
            retry_handlers=[],
            logger=self._log,
        )
        # Each of the SDK's clients picks a proxy by itself, and heeds neither NO_PROXY nor ALL_PROXY.
        self._client.proxy = proxy_for(settings.api_url)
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

    async def close(self) -> None:
        await self._http.close()

    async def listen(self) -> None:
        await self._authorize()
        if not self.settings.app_token:
            log.info("Slack is live, by the Events API.")
            return
        handler = _Socket(
            self._bolt, revealed(self.settings.app_token), self._log, self._client, ping_interval=5
        )
        try:
            handler.client.wss_uri = url = await self._socket_url()
            handler.client.proxy = proxy_for(url)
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
                    user=message.context["user"], thread_ts=message.thread or None, **content_of(message)
                )
            except SlackApiError as refusal:
                # A slash command also works where the bot is no member.
                url = message.context.get("response_url")
                if not url or _error(refusal) not in ("not_in_channel", "channel_not_found"):
                    raise
                hook = AsyncWebhookClient(url, logger=self._log)
                hook.proxy = proxy_for(url)
                sent = await hook.send_dict(content_of(message))
                if sent.status_code != 200:
                    raise (Retry if sent.status_code >= 429 else Undeliverable)(
                        f"status {sent.status_code}"
                    ) from None
        return None

    async def preview(self, message: Message) -> str:
        """By edits: Slack's own streams can only append, so half an answer could not be taken back."""
        if message.preview:
            try:
                await self._client.chat_update(ts=message.preview, **content_of(message))
                return message.preview
            except SlackApiError as refusal:
                if _error(refusal) != "message_not_found":
                    raise
        sent = await self._client.chat_postMessage(
            thread_ts=message.thread or None,
            mrkdwn=False,
            unfurl_links=False,
            unfurl_media=False,
            **content_of(message),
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
        if event := event_of(body, self._identity.bot_user_id or ""):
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
