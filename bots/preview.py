"""Shows an answer while it is being written. Best effort: the whole answer goes through the outbox."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from askloop.bots.adapter import Adapter, Message
from askloop.bots.chats import Reply
from askloop.bots.outbox import Outbox

log = logging.getLogger(__name__)

FIRST_AFTER = 0.3  # seconds. An answer that is whole by then needs no preview.


class Preview:
    def __init__(
        self,
        adapter: Adapter[Any],
        outbox: Outbox,
        to: Message,
        ref: str,
        note: Callable[[str], Awaitable[None]],
    ) -> None:
        """It sets `to.preview` once something is shown."""
        self._adapter = adapter
        self._outbox = outbox
        self._to = to
        self._ref = ref
        self._note = note
        self._text = ""
        self._stopped = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def show(self, text: str) -> None:
        self._text = text
        if not self._task and (every := self._adapter.abilities.edits) is not None:
            self._task = asyncio.create_task(self._refresh(every))

    async def stop(self) -> None:
        self._stopped.set()
        if self._task:
            await self._task  # not cancelled: a message in flight would be orphaned

    async def _refresh(self, every: float) -> None:
        to, shown, pause = self._to, None, min(FIRST_AFTER, every)
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopped.wait(), pause)
                return
            pause = every
            message = next(self._outbox.parts(Reply(f"{self._text} …", ref=self._ref), to))
            # It must not overtake what the chat is still waiting for.
            if (
                message.spans == shown
                or self._outbox.lanes.is_busy(to.chat)
                or self._outbox.throttle.take(to.chat, to.direct)
            ):
                continue
            try:
                handle, shown = await self._adapter.preview(message), message.spans
                if handle != to.preview:
                    to.preview = handle
                    await self._note(handle)
            except Exception as error:
                log.info("No more previews of this answer: %s", type(error).__name__)
                return
