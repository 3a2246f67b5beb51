"""Runs stored work in lanes: in order within one, and side by side across them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from askloop.bots.adapter import cause_of

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25  # for work that another process stored, or that has fallen due
GRACE_SECONDS = 5


class Lanes:
    def __init__(
        self,
        waiting: Callable[[], Awaitable[list[str]]],
        drain: Callable[[str], Awaitable[None]],
        most: int = 10_000,
    ) -> None:
        self._waiting = waiting
        self._drain = drain
        self._most = most
        self._running = False
        self._busy: dict[str, asyncio.Task[None]] = {}
        self._woken: set[str] = set()
        self._queued: dict[str, None] = {}

    def is_busy(self, lane: str) -> bool:
        return lane in self._busy

    def wake(self, lane: str) -> None:
        if not self._running:
            return
        if lane in self._busy:
            self._woken.add(lane)
        elif len(self._busy) < self._most:
            self._busy[lane] = asyncio.create_task(self._work(lane))
        else:
            self._queued[lane] = None

    async def run(self) -> None:
        self._running = True
        try:
            while True:
                try:
                    for lane in await self._waiting():
                        if lane not in self._busy:
                            self.wake(lane)
                except Exception as error:
                    log.error("Cannot read the database: %s", cause_of(error))
                    await asyncio.sleep(5)
                await asyncio.sleep(POLL_SECONDS)
        finally:
            self._running = False
            for task in (tasks := list(self._busy.values())):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def finish(self) -> None:
        """Give what is in hand a moment to finish. The rest stays stored for the next start."""
        with suppress(TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                while self._busy:
                    await asyncio.wait(self._busy.values())

    async def _work(self, lane: str) -> None:
        try:
            self._woken.add(lane)
            while lane in self._woken:
                self._woken.remove(lane)
                await self._drain(lane)
        except Exception as error:
            log.error("Stored work failed, and will be tried again: %s", cause_of(error))
            await asyncio.sleep(2)
        finally:
            del self._busy[lane]
            if self._queued:
                del self._queued[following := next(iter(self._queued))]
                self.wake(following)
