"""Telegram, by polling or webhook.

It uses the library's `Bot` and not its `Application`, which confirms updates before they are handled.
"""

import hmac
import json
import logging
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import aiohttp
import telegram
from telegram import InlineKeyboardButton, InlineKeyboardMarkup, MessageEntity, ReplyParameters, Update, error
from telegram.request import BaseRequest, RequestData

from askloop.bots.adapter import (
    Abilities,
    Adapter,
    Event,
    Host,
    Message,
    Moved,
    Rate,
    Request,
    Response,
    Retry,
    Undeliverable,
)
from askloop.bots.markup import Span, plain, utf16_length
from askloop.bots.platforms.http import CONNECT_SECONDS, open_session
from askloop.config import settings
from askloop.config.errors import AskloopError
from askloop.config.secrets import Redactor, secrets_in
from askloop.config.settings import revealed
from askloop.kb.text import clean, digest

os.environ.setdefault("PTB_TIMEDELTA", "1")  # or each `retry_after` comes with a deprecation warning

log = logging.getLogger(__name__)

UPDATES = ["message", "edited_message", "callback_query", "message_reaction", "my_chat_member"]
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
MOST_ENTITIES = 100
DRAFT = "draft"
REACTIONS = {"👍": "good", "👎": "bad"}

_MENTION = re.compile(r"(?<![\w@])@\w{3,}", re.ASCII)


class _Transport(BaseRequest):
    """The library's own, on httpx, adds a fifth of a search to each reply."""

    read_timeout = 30.0

    def __init__(self, url: str) -> None:
        self._http = open_session(url)

    async def initialize(self) -> None:
        return

    async def shutdown(self) -> None:
        await self._http.close()

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: Any = None,
        *_: Any,
        **__: Any,
    ) -> tuple[int, bytes]:
        form = request_data.url_encoded_parameters() if request_data else ""
        timeout = aiohttp.ClientTimeout(read_timeout or self.read_timeout, sock_connect=CONNECT_SECONDS)
        async with self._http.request(
            method, url, data=form, headers=FORM, timeout=timeout, allow_redirects=False
        ) as response:
            return response.status, await response.read()


class Telegram(Adapter[settings.Telegram]):
    abilities = Abilities(
        limit=4096,
        buttons=True,
        edits=1.5,
        rates=(Rate(3, 3), Rate(20, 60, "group"), Rate(30, 1, "bot")),
        prefix="/",
    )

    def __init__(self, settings: settings.Telegram, host: Host) -> None:
        super().__init__(settings, host)
        # It logs its URL, and the token is part of that.
        logging.getLogger("telegram.Bot").addFilter(Redactor(secrets_in(settings)))
        self._transport = _Transport(settings.api_url)
        self._bot = telegram.Bot(
            revealed(settings.token),
            base_url=settings.api_url.rstrip("/").removesuffix("/bot") + "/bot",
            request=self._transport,
            get_updates_request=self._transport,
        )
        self._offset = 0

    async def check(self) -> str:
        with _translated():
            await self._bot.initialize()
        private = not self._bot.bot.can_read_all_group_messages
        return (
            f"@{self._bot.username}"
            + private * " (privacy mode: in groups it sees only commands and replies)"
        )

    async def close(self) -> None:
        await self._transport.shutdown()

    async def listen(self) -> None:
        name = await self.check()
        with _translated():
            if url := self.settings.webhook_url:
                # One connection, so that updates arrive in order.
                secret = revealed(self.settings.webhook_secret)
                await self._bot.set_webhook(
                    url, allowed_updates=UPDATES, secret_token=secret, max_connections=1
                )
                log.info("Telegram is live as %s, by webhook.", name)
                return
            await self._bot.delete_webhook()
            log.info("Telegram is live as %s.", name)
            while True:
                # The library adds `read_timeout` to the wait.
                updates = await self._bot.get_updates(
                    self._offset, timeout=timedelta(seconds=25), read_timeout=5, allowed_updates=UPDATES
                )
                for update in updates:
                    await self._take(update)
                # After a quiet week, ids restart at random. With nothing to confirm, no offset is needed.
                self._offset = updates[-1].update_id + 1 if updates else 0

    async def webhook(self, request: Request) -> Response:
        given = request.headers.get("x-telegram-bot-api-secret-token", "")
        if not (
            self.settings.webhook_url
            and hmac.compare_digest(given.encode(), revealed(self.settings.webhook_secret).encode())
        ):
            return Response(403)
        try:
            update = Update.de_json(json.loads(request.body), self._bot)
        except (ValueError, TypeError, KeyError, AttributeError):
            return Response(400)
        await self.check()
        await self._take(update)
        return Response(200)

    async def send(self, message: Message) -> str | None:
        with _translated():
            if pressed := message.context.get("callback"):
                with suppress(error.BadRequest):  # too old, or answered by an earlier part
                    await self._bot.answer_callback_query(
                        pressed, message.text[:200] if message.quiet else None
                    )
                if message.quiet:
                    return None
            return await self._show(message)

    async def preview(self, message: Message) -> str:
        if not message.direct:
            return await self._show(message)
        draft_id = zlib.crc32(message.ref.encode()) % (2**31 - 1) + 1
        thread = int(message.thread) if message.thread else None
        await self._bot.send_message_draft(
            int(message.chat), draft_id, message.text, thread, entities=_entities(message.spans)
        )
        return DRAFT

    def size(self, spans: list[Span]) -> int:
        return utf16_length(plain(spans)) + self.abilities.limit * (len(_entities(spans)) > MOST_ENTITIES)

    async def _show(self, message: Message) -> str:
        """With entities and no parse mode, no text can be taken for markup."""
        buttons = [
            InlineKeyboardButton(button.label, callback_data=button.command) for button in message.buttons
        ]
        content: dict[str, Any] = {
            "chat_id": message.chat,
            "text": message.text,
            "entities": _entities(message.spans),
            "link_preview_options": telegram.LinkPreviewOptions(is_disabled=True),
            "reply_markup": InlineKeyboardMarkup([buttons[i : i + 3] for i in range(0, len(buttons), 3)])
            if buttons
            else None,
        }
        if message.preview not in ("", DRAFT):
            try:
                await self._bot.edit_message_text(message_id=int(message.preview), **content)
                return message.preview
            except error.BadRequest as refusal:  # if the preview was deleted, it is sent anew
                if "not modified" in refusal.message:
                    return message.preview
        asked = None if message.direct or message.part else message.context.get("message")
        sent = await self._bot.send_message(
            message_thread_id=int(message.thread) if message.thread else None,
            reply_parameters=ReplyParameters(asked, allow_sending_without_reply=True) if asked else None,
            **content,
        )
        return str(sent.message_id)

    async def _take(self, update: Update) -> None:
        chat, user = update.effective_chat, update.effective_user
        if not chat or chat.type == "channel":
            return
        event = Event(
            f"update {update.update_id}",
            str(chat.id),
            str(user.id) if user else "",
            direct=chat.type == "private",
        )
        event.language = (user and user.language_code) or ""
        if (message := update.effective_message) and message.is_topic_message:
            event.thread = str(message.message_thread_id)

        if query := update.callback_query:
            event.id, event.kind, event.text = f"button {query.id}", "button", query.data or ""
            event.addressed, event.context = True, {"callback": query.id}
        elif reaction := update.message_reaction:
            before, after = (_verdicts(side) for side in (reaction.old_reaction, reaction.new_reaction))
            if before == after or (user and user.is_bot):
                return
            event.kind, event.reply_to = "reaction", str(reaction.message_id)
            event.text = min(after - before or after or {f"withdraw {min(before, default='')}"})
            event.sender = f"anonymous{reaction.actor_chat.id}" if reaction.actor_chat else event.sender
        elif member := update.my_chat_member:
            was_out, is_out = (
                side.status in ("left", "kicked") for side in (member.old_chat_member, member.new_chat_member)
            )
            if event.direct or is_out or not was_out:
                return
            event.kind = "joined"
        elif not (message and self._read(message, event, edited=bool(update.edited_message))):
            return
        await self.host.receive(event)

    def _read(self, message: telegram.Message, event: Event, edited: bool) -> bool:
        """Fill in the event. False if the message is not for us."""
        if old := message.migrate_from_chat_id:
            event.kind, event.text, event.chat = "moved", event.chat, str(old)
            return True
        if new := message.migrate_to_chat_id:
            event.kind, event.text = "moved", str(new)
            return True
        if message.sender_chat:  # then `from_user` is a placeholder
            event.sender, event.anonymous = f"anonymous{message.sender_chat.id}", True
        elif not message.from_user or message.from_user.is_bot:
            return False
        text = message.text or message.caption or ""
        if message.is_automatic_forward or not (text or message.effective_attachment):
            return False

        name = re.escape(self._bot.username)
        if re.match(rf"(?i)/\w+@(?!{name}\b)", text):
            return False
        event.text, mentions = re.subn(rf"(?ia)(?:^(/\w+)|(?<!\w))@{name}\b[,:]?", lambda m: m[1] or "", text)
        # In a forum, every message replies to the one that opened its topic.
        replied = message.reply_to_message
        if replied and not replied.forum_topic_created:
            event.reply_to = str(replied.message_id)
            mentions += bool(replied.from_user and replied.from_user.id == self._bot.id)
        event.addressed = bool(mentions)
        event.id = (
            f"{message.message_id} {digest(clean(text))}"  # so an edit that changes no text is a duplicate
        )
        event.kind = "media" if not text else "edit" if edited else "message"
        event.at, event.context = (
            message.date.timestamp(),
            {"message": message.message_id},
        )
        return True


def _verdicts(reactions: tuple[telegram.ReactionType, ...]) -> set[str]:
    return {
        REACTIONS[emoji] for reaction in reactions if (emoji := getattr(reaction, "emoji", "")) in REACTIONS
    }


def _entities(spans: list[Span]) -> list[MessageEntity]:
    entities, offset = [], 0
    for span in spans:
        if span.code:
            entities.append(MessageEntity(MessageEntity.PRE, offset, utf16_length(span.text)))
        else:  # Telegram finds mentions by itself, except in code
            for mention in _MENTION.finditer(span.text):
                start = offset + utf16_length(span.text[: mention.start()])
                entities.append(MessageEntity(MessageEntity.CODE, start, len(mention[0])))
        offset += utf16_length(span.text)
    return entities


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except error.InvalidToken:
        raise AskloopError("Telegram rejected telegram.token. Copy it again from @BotFather.") from None
    except error.RetryAfter as limit:
        after = limit.retry_after
        raise Retry(
            "rate limited", after.total_seconds() if isinstance(after, timedelta) else after
        ) from None
    except error.ChatMigrated as moved:
        raise Moved(moved.new_chat_id) from None
    except error.Conflict:
        raise AskloopError("Another program is using this Telegram token.") from None
    except (error.BadRequest, error.Forbidden) as refusal:
        raise Undeliverable(refusal.message) from None
    except error.TelegramError as failure:
        raise Retry(f"cannot reach Telegram ({type(failure.__cause__ or failure).__name__})") from None
