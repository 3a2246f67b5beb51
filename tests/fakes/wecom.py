import re
import time
from contextlib import suppress

from aiohttp import web
from markdown_it import MarkdownIt

from tests.fakes.base import Platform, Sent

SECRET = "wecom-test-secret"


class WeCom(Platform):
    """WeCom takes no acknowledgement for what it delivers. This server repeats it all on reconnection."""

    name = "wecom"

    def __init__(self):
        super().__init__()
        self.socket, self.pings, self.connections = None, 0, 0
        self._frames, self._chats, self._streams = [], {}, {}

    def settings(self):
        return {"bot_id": "robot", "secret": SECRET, "url": f"ws{self.url[4:]}/"}

    def user(self, who):
        return who

    def chat(self, who):
        return who

    def routes(self):
        return [web.get("/", self._socket)]

    async def push(self, command, user, group=False, copies=1, **body):
        body |= {
            "msgid": f"m{next(self.ids)}",
            "from": {"userid": user},
            "chattype": "group" if group else "single",
        }
        frame = {
            "cmd": command,
            "headers": {"req_id": f"r{next(self.ids)}"},
            "body": body | ({"chatid": "room"} if group else {}),
        }
        self._chats[frame["headers"]["req_id"]] = "room" if group else user
        self._frames.append(frame)
        for _ in range(copies if self.socket is not None else 0):
            with suppress(ConnectionError, AttributeError):
                await self.socket.send_json(frame)

    async def say(self, user, text, group=False, mention=True, copies=1, reply_to=None):
        content = f"@Ask Bot\u2005{text}" if group else text  # a group delivers only what mentions the robot
        await self.push("aibot_msg_callback", user, group, copies, msgtype="text", text={"content": content})

    async def send_picture(self, user):
        await self.push("aibot_msg_callback", user, msgtype="image", image={"url": "https://example.com/1"})

    async def press(self, user, sent, label, copies=1, **details):
        feedback = {"id": sent.controls["👍👎"], "type": {"👍": 1, "👎": 2, "withdraw": 3}[label], **details}
        event = {"eventtype": "feedback_event", "feedback_event": feedback}
        await self.push(
            "aibot_event_callback", user, sent.chat == "room", copies, msgtype="event", event=event
        )

    async def evict(self):
        body = {"msgid": "bye", "msgtype": "event", "event": {"eventtype": "disconnected_event"}}
        await self.socket.send_json(
            {"cmd": "aibot_event_callback", "headers": {"req_id": "bye"}, "body": body}
        )
        await self.socket.close()

    async def drop_sockets(self):
        if self.socket is not None:
            self._transport.abort()

    async def _socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        hello = await socket.receive_json()
        right = (hello["cmd"], hello["body"]) == ("aibot_subscribe", {"bot_id": "robot", "secret": SECRET})
        await socket.send_json({"headers": hello["headers"], "errcode": 0 if right else 853000})
        if not right:
            return socket
        if self.socket is not None:
            await self.evict()
        self.connections += 1
        try:
            with suppress(ConnectionError):
                for frame in self._frames:
                    await socket.send_json(frame)
                self.socket, self._transport = socket, request.transport
                async for message in socket:
                    frame, self.heard = message.json(), time.perf_counter()
                    await socket.send_json({"headers": frame["headers"], "errcode": self._take(frame)})
        finally:
            self.socket = None if self.socket is socket else self.socket
        return socket

    def _take(self, frame):
        if frame["cmd"] == "ping":
            self.pings += 1
            return 0
        if self.fault():
            return -1
        body = frame["body"]
        stream, chat = body.get("stream", {}), body.get("chatid") or self._chats[frame["headers"]["req_id"]]
        content = body[body["msgtype"]]["content"]
        if len(content.encode()) > 20_480 or chat not in self._chats.values():
            self.rejections.append(frame)
            return 40058
        if self.is_too_fast(chat, 30, 60):
            return 45009
        sent = Sent(str(next(self.ids)), chat, *_rendered(content), at=self.heard)
        sent.pings = re.findall(r"<@\w+>|@all\b", content)
        if old := self._streams.get(stream.get("id")):  # feedback counts only on a stream's first frame
            old.versions.append(old.text)
            old.text, old.code = sent.text, sent.code
            return 0
        if "feedback" in stream:
            sent.controls = {"👍👎": stream["feedback"]["id"]}
        if stream:
            self._streams[stream["id"]] = sent
        self.sent.append(sent)
        return 0


def _rendered(markdown):
    """What a reader sees. Text that became markup is missing from it."""
    lines, code = [], []
    for token in MarkdownIt().parse(markdown):
        if token.type == "fence":
            code.append(token.content.removesuffix("\n"))
            lines.append(code[-1])
        elif token.type == "inline":
            lines.append(
                "".join({"text": t.content, "softbreak": "\n"}.get(t.type, "") for t in token.children)
            )
    return "\n".join(lines).replace("\u200b", ""), {}, code
