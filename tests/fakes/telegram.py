import asyncio
import json
import re
import time
import zlib
from contextlib import suppress

from aiohttp import web

from tests.fakes.base import Platform, Sent

TOKEN = "123456:test-token-for-loopback"
BOT = {"id": 123456, "is_bot": True, "first_name": "Ask", "username": "ask_bot"}


class Refused(Exception):
    pass


class Telegram(Platform):
    name = "telegram"

    def __init__(self):
        super().__init__()
        self.updates, self.drafts, self.toasts, self.webhook = [], [], [], None
        self.blocked, self.migrated, self.topics = set(), {}, set()
        self.room = "-500"
        self._arrived = asyncio.Event()

    def settings(self):
        return {"token": TOKEN, "api_url": self.url}

    def user(self, who):
        return str(zlib.crc32(who.encode()))

    def chat(self, who):
        return self.room if who == "room" else self.user(who)

    def routes(self):
        return [web.post("/bot{token}/{method}", self._call)]

    def push(self, copies=1, **update):
        self.updates += [{"update_id": next(self.ids), **update} for _ in range(copies)]
        self._arrived.set()

    def sender(self, user):
        return {"id": int(self.user(user)), "is_bot": False, "first_name": user}

    def message(self, user, group=False, topic=None, reply_to=None, **content):
        chat = {"id": int(self.chat("room" if group else user)), "type": "supergroup" if group else "private"}
        message = {
            "message_id": next(self.ids),
            "date": int(time.time()),
            "chat": chat,
            "from": self.sender(user),
        }
        if topic:
            self.topics.add(str(topic))
            opened = message | {
                "message_id": topic,
                "forum_topic_created": {"name": "Topic", "icon_color": 1},
            }
            message |= {"is_topic_message": True, "message_thread_id": topic, "reply_to_message": opened}
        if reply_to:
            message["reply_to_message"] = self._shown(reply_to)
            message.setdefault("message_thread_id", int(reply_to.id))  # a reply chain has one too
        return message | content

    async def say(self, user, text, group=False, mention=True, copies=1, **options):
        addressed = group and mention and not options.get("reply_to") and not text.startswith(("/", "!"))
        message = self.message(user, group, text=f"@ask_bot {text}" if addressed else text, **options)
        self.push(copies, message=message)
        return message

    async def send_picture(self, user):
        self.push(
            message=self.message(
                user, photo=[{"file_id": "f", "file_unique_id": "u", "width": 1, "height": 1}]
            )
        )

    async def press(self, user, sent, label, copies=1, data=None):
        data = data or next(value for name, value in sent.controls.items() if label in name)
        query = {"id": str(next(self.ids)), "from": self.sender(user), "chat_instance": "1", "data": data}
        self.push(copies, callback_query=query | {"message": self._shown(sent)})

    async def react(self, user, sent, old, new):
        before, after = ([{"type": "emoji", "emoji": emoji} for emoji in side] for side in (old, new))
        target = {"chat": self._shown(sent)["chat"], "message_id": int(sent.id), "user": self.sender(user)}
        self.push(
            message_reaction=target
            | {"date": int(time.time()), "old_reaction": before, "new_reaction": after}
        )

    def _shown(self, sent):
        chat = {"id": int(sent.chat), "type": "supergroup" if sent.chat.startswith("-") else "private"}
        return {
            "message_id": int(sent.id),
            "date": int(time.time()),
            "chat": chat,
            "from": BOT,
            "text": sent.text,
        }

    async def _call(self, request):
        method, form = request.match_info["method"], dict(await request.post())
        self.heard = time.perf_counter()
        try:
            if request.match_info["token"] != TOKEN:
                raise Refused(401, "Unauthorized")
            if method in ("sendMessage", "getUpdates") and (fault := self.fault()):
                if fault == "drop":
                    request.transport.abort()
                raise (
                    Refused(429, "Too Many Requests", {"retry_after": 1})
                    if fault == 429
                    else Refused(500, "Oops")
                )
            return web.json_response({"ok": True, "result": await getattr(self, f"_{method}")(form)})
        except Refused as refusal:
            status, description, parameters = [*refusal.args, None][:3]
            if status == 400 and not parameters:
                self.rejections.append(description)
            return web.json_response(
                {"ok": False, "description": description, "parameters": parameters}, status=status
            )

    async def _getMe(self, form):
        return BOT

    async def _setWebhook(self, form):
        self.webhook = form
        return True

    async def _deleteWebhook(self, form):
        self.webhook = None
        return True

    async def _getUpdates(self, form):
        if self.webhook:
            raise Refused(409, "Conflict: a webhook is active")
        wanted = {"update_id", *json.loads(form["allowed_updates"])}
        self.updates = [u for u in self.updates if u["update_id"] >= int(form.get("offset", 0))]
        if not self.updates:
            self._arrived.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._arrived.wait(), float(form["timeout"]))
        return [update for update in self.updates if wanted.issuperset(update)][:100]

    async def _answerCallbackQuery(self, form):
        if len(form.get("text", "")) > 200:
            raise Refused(400, "Bad Request: MESSAGE_TOO_LONG")
        self.toasts.append(form.get("text"))
        return True

    async def _sendMessageDraft(self, form):
        if form["chat_id"].startswith("-") or form["draft_id"] == "0":
            raise Refused(400, "Bad Request: drafts are for private chats")
        self.drafts.append(self._checked(form).text)
        return True

    async def _sendMessage(self, form):
        self.sent.append(sent := self._checked(form))
        return self._shown(sent)

    async def _editMessageText(self, form):
        old, new = next(m for m in self.sent if m.id == form["message_id"]), self._checked(form)
        if (old.text, old.controls) == (new.text, new.controls):
            raise Refused(400, "Bad Request: message is not modified")
        vars(old).update(
            vars(new) | {"id": old.id, "thread": old.thread, "versions": [*old.versions, old.text]}
        )
        return self._shown(old)

    def _checked(self, form):
        chat, text, thread = form["chat_id"], form["text"], form.get("message_thread_id", "")
        units = text.encode("utf-16-le")
        if chat in self.blocked:
            raise Refused(403, "Forbidden: bot was blocked by the user")
        if chat in self.migrated:
            raise Refused(400, "Bad Request: upgraded", {"migrate_to_chat_id": self.migrated[chat]})
        if len(units) > 2 * 4096 or not text.strip() or "parse_mode" in form:
            raise Refused(400, "Bad Request: message is too long, empty or unparsed")
        if thread and thread not in self.topics:
            raise Refused(400, "Bad Request: message thread not found")
        limits = [(chat, 3, 3), ("all", 30, 1), *[(f"group {chat}", 20, 60)] * chat.startswith("-")]
        if any(self.is_too_fast(*limit) for limit in limits):
            raise Refused(429, "Too Many Requests", {"retry_after": 1})

        entities, outside, code = json.loads(form.get("entities", "[]")), bytearray(units), []
        for entity in entities[:100]:
            start, end = 2 * entity["offset"], 2 * (entity["offset"] + entity["length"])
            if end > len(units):
                raise Refused(400, "Bad Request: entity out of bounds")
            code += [units[start:end].decode("utf-16-le")] * (entity["type"] == "pre")
            outside[start:end] = bytes(end - start)
        keyboard = json.loads(form.get("reply_markup", "{}")).get("inline_keyboard", [])
        controls = {button["text"]: button["callback_data"] for row in keyboard for button in row}
        if not all(1 <= len(data.encode()) <= 64 for data in controls.values()):
            raise Refused(400, "Bad Request: BUTTON_DATA_INVALID")
        pings = re.findall(r"(?<!\w)@\w{3,}", outside.decode("utf-16-le"))
        return Sent(str(next(self.ids)), chat, text, controls, code, pings, thread, at=self.heard)
