import asyncio
import html
import re
import time

from aiohttp import web

from tests.fakes.base import Platform, Sent

BOT_TOKEN, APP_TOKEN = "xoxb-test-token", "xapp-test-token"


class Slack(Platform):
    name = "slack"

    def __init__(self):
        super().__init__()
        self.unacknowledged, self.ephemeral = {}, []
        self.socket = None
        self.scopes = (
            "app_mentions:read,channels:history,chat:write,commands,groups:history,im:history,reactions:read"
        )
        self._threads = {}

    def settings(self):
        return {"bot_token": BOT_TOKEN, "app_token": APP_TOKEN, "api_url": f"{self.url}/api/"}

    def user(self, who):
        return f"U{who}"

    def chat(self, who):
        return "Croom" if who == "room" else f"D{who}"

    def routes(self):
        return [web.post("/api/{method}", self._call), web.get("/socket", self._socket)]

    def stamp(self):
        return f"{int(time.time())}.{next(self.ids):06}"

    def callback(self, event, **outer):
        return {
            "type": "event_callback",
            "team_id": "T1",
            "event_id": f"Ev{next(self.ids)}",
            "event": event,
        } | outer

    async def push(self, kind, payload, copies=1):
        for _ in range(copies):
            envelope = {"type": kind, "envelope_id": str(next(self.ids)), "payload": payload}
            self.unacknowledged[envelope["envelope_id"]] = envelope
            await self._write(envelope)

    async def say(self, user, text, group=False, mention=True, copies=1, reply_to=None, **more):
        """In a channel, someone who goes on without a mention does so in their thread."""
        chat, text = self.chat("room" if group else user), html.escape(text, quote=False)
        event = {
            "type": "message",
            "channel": chat,
            "user": self.user(user),
            "team": "T1",
            "ts": self.stamp(),
        }
        event |= {"channel_type": "channel" if group else "im", "text": text} | more
        if reply_to:
            event["thread_ts"] = reply_to.thread or reply_to.id
        elif group and not mention and user in self._threads:
            event["thread_ts"] = self._threads[user]
        elif group and mention and not text.startswith("!"):
            event["text"], self._threads[user] = f"<@UBOT> {text}", event["ts"]
            mentioned = {key: value for key, value in event.items() if key != "channel_type"}
            await self.push("events_api", self.callback(mentioned | {"type": "app_mention"}))
        await self.push("events_api", self.callback(event), copies)

    async def send_picture(self, user):
        await self.say(user, "", subtype="file_share", files=[{"id": "F1"}])

    async def press(self, user, sent, label, copies=1):
        value = next(value for name, value in sent.controls.items() if label in name)
        payload = {
            "type": "block_actions",
            "team": {"id": "T1"},
            "user": {"id": self.user(user), "team_id": "T1"},
            "channel": {"id": sent.chat},
            "message": {"ts": sent.id} | ({"thread_ts": sent.thread} if sent.thread else {}),
            "actions": [{"action_id": "vote", "value": value, "action_ts": self.stamp()}],
        }
        await self.push("interactive", payload, copies)

    async def react(self, user, sent, name, added=True):
        item = {"type": "message", "channel": sent.chat, "ts": sent.id}
        event = {"user": self.user(user), "reaction": name, "item": item, "event_ts": self.stamp()}
        await self.push(
            "events_api", self.callback(event | {"type": f"reaction_{'added' if added else 'removed'}"})
        )

    async def slash(self, user, text):
        where = {"team_id": "T1", "channel_id": self.chat(user), "user_id": self.user(user)}
        await self.push(
            "slash_commands", {"command": "/askloop", "text": text, "trigger_id": self.stamp(), **where}
        )

    async def drop_sockets(self):
        if self.socket is not None:
            self._transport.abort()

    async def _write(self, envelope):
        try:
            if self.socket is not None:
                await self.socket.send_json(envelope)
        except ConnectionError:
            pass  # it is sent again on the next connection

    async def _socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello"})
        self.socket, self._transport = socket, request.transport
        try:
            for envelope in list(self.unacknowledged.values()):
                await self._write(envelope | {"retry_attempt": 1, "retry_reason": "timeout"})
            async for frame in socket:
                self.unacknowledged.pop(frame.json()["envelope_id"], None)
        finally:
            self.socket = None if self.socket is socket else self.socket
        return socket

    async def _call(self, request):
        method = request.match_info["method"]
        body = (
            await request.json() if request.content_type == "application/json" else dict(await request.post())
        )
        self.heard = time.perf_counter()
        if (
            request.headers.get("Authorization")
            != f"Bearer {APP_TOKEN if method.startswith('apps.') else BOT_TOKEN}"
        ):
            return web.json_response({"ok": False, "error": "invalid_auth"})
        if method == "auth.test":
            identity = {
                "user": "askloop",
                "user_id": "UBOT",
                "bot_id": "BBOT",
                "team": "Acme",
                "team_id": "T1",
            }
            return web.json_response({"ok": True, **identity}, headers={"x-oauth-scopes": self.scopes})
        if method == "apps.connections.open":
            return web.json_response({"ok": True, "url": f"ws{self.url[4:]}/socket"})

        fault = self.fault()
        if fault == "drop":
            request.transport.abort()
        if fault == 429 or (
            not fault and method == "chat.postMessage" and self.is_too_fast(body["channel"], 3, 3)
        ):
            return web.json_response(
                {"ok": False, "error": "ratelimited"}, status=429, headers={"Retry-After": "1"}
            )
        if fault:
            return web.Response(status=500, text="<html>Oops</html>")
        if not (sent := self._checked(body)):
            self.rejections.append(body)
            return web.json_response({"ok": False, "error": "invalid_blocks"})
        if method == "chat.update":
            old = next(message for message in self.sent if message.id == body["ts"])
            vars(old).update(
                vars(sent) | {"id": old.id, "thread": old.thread, "versions": [*old.versions, old.text]}
            )
        else:
            (self.ephemeral if method == "chat.postEphemeral" else self.sent).append(sent)
        await asyncio.sleep(0)
        return web.json_response({"ok": True, "ts": sent.id})

    def _checked(self, body):
        rich, *rest = body["blocks"]
        sections = [
            (s["type"], [e.get("text", e.get("url")) for e in s["elements"]]) for s in rich["elements"]
        ]
        elements = [element for block in rest for element in block["elements"]]
        buttons = [
            b
            for e in elements
            for b in ([e] if e["type"] == "button" else [e["positive_button"], e["negative_button"]])
        ]
        unique = len({element["action_id"] for element in elements}) == len(elements)
        if len(body["text"]) > 4000 or not unique or not all(texts and all(texts) for _, texts in sections):
            return None
        return Sent(
            self.stamp(),
            body["channel"],
            "".join(text for _, texts in sections for text in texts),
            {button["text"]["text"]: button["value"] for button in buttons},
            [texts[0] for kind, texts in sections if kind == "rich_text_preformatted"],
            re.findall(r"<[!@][^>]+>", body["text"]),
            body.get("thread_ts", ""),
            at=self.heard,
        )
