"""A WeCom smart robot, over its WebSocket."""

import asyncio
import json
import logging
import re
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp

from askloop.bots.adapter import Abilities, Adapter, Event, Host, Message, Rate, Retry, Undeliverable
from askloop.bots.markup import Span, markdown
from askloop.bots.platforms.http import open_session
from askloop.config import settings
from askloop.config.errors import AskloopError
from askloop.config.settings import revealed

log = logging.getLogger(__name__)

Json = dict[str, Any]

HEARTBEAT_SECONDS = 30
ACK_SECONDS = 10
EVICTED_SECONDS = 300  # coming straight back would only evict the other side in turn
VERDICTS = {1: "good", 2: "bad", 3: "withdraw"}
REASONS = {1: "irrelevant", 2: "incomplete", 3: "wrong", 4: "bad analysis"}
PASSING = (-1, 45009, 45011, 45033, 846607)  # busy, or too frequent


class WeCom(Adapter[settings.WeCom]):
    abilities = Abilities(limit=20_480, edits=3, rates=(Rate(30, 60), Rate(1000, 3600)))

    def __init__(self, settings: settings.WeCom, host: Host) -> None:
        super().__init__(settings, host)
        self._socket: aiohttp.ClientWebSocketResponse | None = None
        self._acks: dict[str, asyncio.Future[Json]] = {}

    async def check(self) -> str:
        async with self._subscribed():
            return f"robot {self.settings.bot_id}"

    async def listen(self) -> None:
        async with self._subscribed() as socket:
            log.info("WeCom is live.")
            self._socket = socket
            heartbeat = asyncio.create_task(self._beat(socket))
            try:
                async for frame in socket:
                    if frame.type == aiohttp.WSMsgType.TEXT:
                        await self._take(frame.data)
            finally:
                self._socket = None
                heartbeat.cancel()
                for ack in self._acks.values():
                    if not ack.done():
                        ack.set_exception(Retry("the socket closed"))
        raise Retry("the socket closed", after=0.5)

    async def send(self, message: Message) -> str | None:
        content = _content(message.spans)
        if message.context.get("welcome"):
            # It is of use for five seconds only, so a refusal is not worth a retry.
            await self._request(
                "aibot_respond_welcome_msg",
                {"msgtype": "text", "text": {"content": message.text}},
                message.context["req_id"],
            )
            return None
        # A reply is refused after a day, or once its stream has expired. A push may still get through.
        ack = await self._stream(message, finish=True) if "req_id" in message.context else None
        if not ack or ack["errcode"] not in (0, *PASSING):
            ack = await self._request(
                "aibot_send_msg",
                {"chatid": message.chat, "msgtype": "markdown", "markdown": {"content": content}},
            )
        if code := ack["errcode"]:
            raise (Retry if code in PASSING else Undeliverable)(f"WeCom error {code}")
        return None

    async def preview(self, message: Message) -> str:
        if code := (await self._stream(message, finish=False))["errcode"]:
            raise Retry(f"WeCom error {code}")
        return "stream"

    def size(self, spans: list[Span]) -> int:
        return len(_content(spans).encode())

    async def _stream(self, message: Message, finish: bool) -> Json:
        # The same id for every attempt, so that sending it again replaces it.
        stream: Json = {
            "id": f"{message.context['msgid']}-{message.part}",
            "content": _content(message.spans),
            "finish": finish,
        }
        if not message.preview and (message.votable or not finish):  # it must be on a stream's first frame
            stream["feedback"] = {"id": message.ref}
        return await self._request(
            "aibot_respond_msg", {"msgtype": "stream", "stream": stream}, message.context["req_id"]
        )

    async def _request(self, command: str, body: Json | None, req_id: str = "") -> Json:
        if not self._socket:
            raise Retry("not connected", after=1)
        req_id = req_id or uuid.uuid4().hex
        ack = self._acks[req_id] = asyncio.Future[Json]()
        try:
            await self._socket.send_json(
                {"cmd": command, "headers": {"req_id": req_id}} | ({"body": body} if body else {})
            )
            return await asyncio.wait_for(ack, ACK_SECONDS)
        finally:
            self._acks.pop(req_id, None)

    @asynccontextmanager
    async def _subscribed(self) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        credentials = {"bot_id": self.settings.bot_id, "secret": revealed(self.settings.secret)}
        try:
            async with (
                open_session(self.settings.url) as http,
                http.ws_connect(self.settings.url) as socket,
            ):
                await socket.send_json(
                    {"cmd": "aibot_subscribe", "headers": {"req_id": uuid.uuid4().hex}, "body": credentials}
                )
                if code := (await socket.receive_json(timeout=ACK_SECONDS)).get("errcode"):
                    raise AskloopError(f"WeCom rejected wecom.bot_id and wecom.secret (error {code}).")
                yield socket
        except (aiohttp.ClientError, aiohttp.WSMessageTypeError, TimeoutError) as failure:
            raise Retry(f"cannot reach WeCom ({type(failure).__name__})") from None

    async def _beat(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        try:
            while True:
                await asyncio.sleep(HEARTBEAT_SECONDS)
                await self._request("ping", None)
        except (Retry, TimeoutError, aiohttp.ClientError):
            await socket.close()

    async def _take(self, data: str) -> None:
        try:
            frame = json.loads(data)
            req_id, body = frame["headers"]["req_id"], frame.get("body") or {}
            if "cmd" not in frame:
                if (ack := self._acks.get(req_id)) and not ack.done():
                    ack.set_result({"errcode": 0} | frame)
                return
            if body.get("event", {}).get("eventtype") == "disconnected_event":
                raise Retry("another program has connected as this robot", after=EVICTED_SECONDS)
            event = self._event(body, req_id)
        except (ValueError, KeyError, TypeError, AttributeError):
            log.warning("WeCom sent a frame that askloop does not understand.")
            return
        if event:
            await self.host.receive(event)

    def _event(self, body: Json, req_id: str) -> Event | None:
        sender, direct = body["from"]["userid"], body.get("chattype") != "group"
        event = Event(
            body["msgid"],
            sender if direct else body["chatid"],
            sender,
            direct=direct,
            addressed=True,
            language="zh",
        )
        event.context = {"req_id": req_id, "msgid": body["msgid"]}
        match body.get("event", {}).get("eventtype"):
            case "feedback_event":
                feedback = body["event"]["feedback_event"]
                reasons = [
                    *map(REASONS.get, feedback.get("inaccurate_reason_list") or ()),
                    feedback.get("content"),
                ]
                event.kind, event.ref = "reaction", feedback["id"]
                reason = ", ".join(filter(None, reasons)) if feedback["type"] == 2 else ""
                event.text = f"{VERDICTS[feedback['type']]} {reason}"
            case "enter_chat":
                event.kind, event.context["welcome"] = "joined", True
            case None:
                parts = body["mixed"]["msg_item"] if body["msgtype"] == "mixed" else [body]
                text = " ".join(
                    part[part["msgtype"]]["content"] for part in parts if part["msgtype"] in ("text", "voice")
                )
                event.text = text if direct else self._without_mention(text)
                event.kind = "message" if event.text.strip() or body["msgtype"] == "text" else "media"
            case _:
                return None
        return event

    def _without_mention(self, text: str) -> str:
        if self.settings.name:
            return text.replace(f"@{self.settings.name}", "", 1)
        return re.sub(r"^\s*@[^\u2005\n]{1,40}\u2005|(?<![A-Za-z0-9])@\S+", "", text, count=1)


def _content(spans: list[Span]) -> str:
    # A zero-width space defuses <@userid> and @all, whether or not WeCom honours Markdown's escapes.
    return re.sub(r"(?i)(?<=<)(?=@)|(?<=@)(?=all\b|所有人)", "\u200b", markdown(spans))
