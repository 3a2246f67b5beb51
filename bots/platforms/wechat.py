"""A WeChat Official Account, at /wechat.

WeChat waits five seconds for a reply in the HTTP response, and tries three times. What misses all three
goes out as a customer-service message or, where the account may send none, with the next reply.
"""

import asyncio
import json
import logging
import re
import secrets
import time
from typing import Any
from xml.etree.ElementTree import ParseError

import aiohttp
from defusedxml.ElementTree import fromstring

from askloop.bots.adapter import (
    Abilities,
    Adapter,
    Event,
    Hold,
    Host,
    Message,
    Request,
    Response,
    Retry,
    Undeliverable,
)
from askloop.bots.markup import Span, plain
from askloop.bots.platforms.http import open_session
from askloop.bots.platforms.wechat_crypto import Envelope, is_signed, sign
from askloop.config import settings
from askloop.config.errors import AskloopError
from askloop.config.language import detect, say
from askloop.config.settings import revealed

log = logging.getLogger(__name__)

PATIENCE = 5.0  # seconds, for each of WeChat's three attempts
FRESH_SECONDS = 300
NUDGES = ("?", "？")
STALE_TOKEN = (40001, 40014, 42001)
NOT_PERMITTED = (48001, 45015, 45047)  # unverified, outside the 48 hours, or past five messages
PASSING = (-1, 45009, 45011)
CAUSES = {
    40013: "wechat.app_id is wrong",
    40001: "wechat.app_secret is wrong",
    40125: "wechat.app_secret is wrong",
    40164: "this machine's address is not on the account's IP allowlist",
}
# Built-in stickers arrive as text.
STICKERS = {
    "/:strong": "👍",
    "[强]": "👍",
    "[ThumbsUp]": "👍",
    "/:weak": "👎",
    "[弱]": "👎",
    "[ThumbsDown]": "👎",
}


class WeChat(Adapter[settings.WeChat]):
    # The limit is 2,048 bytes, less room to say that more follows.
    abilities = Abilities(limit=1990, passive_seconds=3 * PATIENCE + 1)

    def __init__(self, settings: settings.WeChat, host: Host) -> None:
        super().__init__(settings, host)
        self._http = open_session(settings.api_url)
        self._token = revealed(settings.token)
        self._envelope = (
            Envelope(revealed(settings.aes_key), settings.app_id or "") if settings.aes_key else None
        )
        self._access_token, self._expiry = "", 0.0
        self._can_push = bool(settings.app_secret)

    async def check(self) -> str:
        mode = "safe mode" if self._envelope else "plain mode, in which WeChat does not sign what is said"
        if not self.settings.app_secret:
            return f"{mode}; with no app_secret, late answers wait for the asker's next message"
        await self._authorised()
        return f"{self.settings.app_id}, {mode}"

    async def close(self) -> None:
        await self._http.close()

    async def webhook(self, request: Request) -> Response:
        query = request.query
        stamp = self._token, query.get("timestamp", ""), query.get("nonce", "")
        if not re.fullmatch(r"[0-9]{1,12}", stamp[1]) or abs(time.time() - int(stamp[1])) > FRESH_SECONDS:
            return Response(403, "stale timestamp")
        if request.method == "GET":
            return (
                Response(200, query.get("echostr", ""))
                if is_signed(query.get("signature", ""), *stamp)
                else Response(403)
            )
        try:
            if self._envelope:
                sealed = _fields(request.body).get("Encrypt", "")
                if not (sealed and is_signed(query.get("msg_signature", ""), *stamp, sealed)):
                    return Response(403, "safe mode needs an encrypted, signed message")
                fields = _fields(self._envelope.open(sealed))
            elif is_signed(query.get("signature", ""), *stamp):
                fields = _fields(request.body)
            else:
                return Response(403)
            event = _event(fields)
        except (ParseError, ValueError, LookupError):
            return Response(400)
        text = await self._reply(event) if event else ""
        if text is None:
            return Response(503)
        return Response(200, self._xml(fields, text), "application/xml") if text else Response(200, "success")

    async def send(self, message: Message) -> str | None:
        if not self._can_push:
            raise Hold
        body = {"touser": message.chat, "msgtype": "text", "text": {"content": _content(message.spans)}}
        try:
            code = (await self._post("message/custom/send", body, access_token=await self._authorised())).get(
                "errcode"
            )
        except AskloopError as error:
            log.error("%s", error)
            raise Hold from None
        if code in STALE_TOKEN:
            self._expiry = 0
        if code in NOT_PERMITTED:
            self._can_push = code != 48001
            raise Hold
        if code:
            raise (Retry if code in (*PASSING, *STALE_TOKEN) else Undeliverable)(f"WeChat error {code}")
        return None

    def size(self, spans: list[Span]) -> int:
        return len(_content(spans).encode())

    async def _reply(self, event: Event) -> str | None:
        """The text for the HTTP response, or None to make WeChat try again."""
        started = time.monotonic()
        last_attempt = await self.host.receive(event) > 1.7 * PATIENCE
        if message := await self.host.collect(event, 0.88 * PATIENCE - (time.monotonic() - started)):
            more = message.context["more"] and not self._can_push
            return _content(message.spans) + more * f"\n{say(detect(message.text) or 'zh', 'more')}"
        if last_attempt:
            return say(detect(event.text) or "zh", "working")
        await asyncio.sleep(0.2 * PATIENCE)  # any response within its patience would end the attempts
        return None

    def _xml(self, received: dict[str, str], text: str) -> str:
        moment = str(int(time.time()))
        to, sender = received["FromUserName"], received.get("ToUserName", "")
        reply = _document(ToUserName=to, FromUserName=sender, CreateTime=moment, MsgType="text", Content=text)
        if not self._envelope:
            return reply
        sealed, nonce = self._envelope.seal(reply.encode()), secrets.token_hex(8)
        return _document(
            Encrypt=sealed,
            MsgSignature=sign(self._token, moment, nonce, sealed),
            TimeStamp=moment,
            Nonce=nonce,
        )

    async def _authorised(self) -> str:
        if time.monotonic() >= self._expiry:
            # The stable token: fetching the other kind would invalidate every replica's.
            credentials = {"appid": self.settings.app_id, "secret": revealed(self.settings.app_secret)}
            reply = await self._post("stable_token", {"grant_type": "client_credential", **credentials})
            if (code := reply.get("errcode")) in PASSING:
                raise Retry(f"WeChat error {code}")
            if code:
                raise AskloopError(
                    f"WeChat gave no access token: {CAUSES.get(code, 'see its error codes')} ({code})."
                )
            self._access_token, self._expiry = (
                reply["access_token"],
                time.monotonic() + reply["expires_in"] - 120,
            )
        return self._access_token

    async def _post(self, path: str, body: dict[str, Any], **query: str) -> dict[str, Any]:
        url = f"{self.settings.api_url.rstrip('/')}/cgi-bin/{path}"
        data = json.dumps(body, ensure_ascii=False).encode()  # WeChat would show \u escapes as they are
        try:
            async with self._http.post(
                url,
                params=query,
                data=data,
                headers={"Content-Type": "application/json"},
                raise_for_status=True,
            ) as response:
                return dict(await response.json(content_type=None))
        except (aiohttp.ClientError, TimeoutError, ValueError) as failure:
            raise Retry(f"cannot reach WeChat ({type(failure).__name__})") from None


def _event(fields: dict[str, str]) -> Event | None:
    sender, at = fields["FromUserName"], int(fields["CreateTime"][:12])
    event = Event(fields.get("MsgId") or f"{fields.get('Event')} {at}", sender, sender, language="zh", at=at)
    if fields["MsgType"] == "event":
        event.kind = "joined"
        return event if fields.get("Event") == "subscribe" else None
    text = (fields.get("Content") or fields.get("Recognition") or "").strip()
    event.text = STICKERS.get(text, text)
    unsupported = not text or "收到不支持的消息类型" in text or text == "[Unsupported Message]"
    event.kind = "media" if unsupported else "nudge" if text in NUDGES else "message"
    return event


def _fields(xml: bytes) -> dict[str, str]:
    return {child.tag: child.text or "" for child in fromstring(xml, forbid_dtd=True)}


def _document(**fields: str) -> str:
    def value(text: str) -> str:
        return text if text.isdecimal() else f"<![CDATA[{text.replace(']]>', ']]]]><![CDATA[>')}]]>"

    return f"<xml>{''.join(f'<{name}>{value(text)}</{name}>' for name, text in fields.items())}</xml>"


def _content(spans: list[Span]) -> str:
    return re.sub(r"(?i)<(?=/?a\b)", "<\u200b", plain(spans))  # a link is the one tag that WeChat renders
