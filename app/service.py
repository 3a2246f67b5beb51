"""What runs for as long as askloop does: the bots, the schedule and the HTTP server."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from askloop.audit.schedule import DailyAudit, trigger
from askloop.bots.conversation import Conversation
from askloop.bots.hub import Hub
from askloop.config.errors import AskloopError
from askloop.core import Askloop

if TYPE_CHECKING:
    from askloop.web.server import Server

log = logging.getLogger(__name__)


class Service:
    def __init__(self, app: Askloop) -> None:
        self._app = app
        self._daily = DailyAudit(app.db, app.settings.audit, app.auditor)
        self.conversation = Conversation(app.db, app.settings, app.knowledge, app.review, app.auditor)
        self.hub = Hub(app.db, app.settings, app.review, self.conversation)

    @asynccontextmanager
    async def bots(self) -> AsyncIterator[None]:
        if service := self._app.knowledge.llm.service:
            log.info("A language model writes the answers: questions and passages go to %s.", service)
        try:
            async with _running(self.hub.run()):
                yield
                await self.hub.finish()
        finally:
            await self.hub.close()

    async def serve(self, stop: asyncio.Event) -> None:
        from askloop.web.server import Server  # only `serve` pays for importing it

        server = Server(self._app, self.hub)
        schedule = self._app.db.locks.lead("schedule", self._keep_schedule)
        async with self.bots(), server.running(), _running(self._stay_warm(server)), _running(schedule):
            await stop.wait()
            log.info("Stopping.")

    async def _stay_warm(self, server: "Server") -> None:
        """It also brings an index up to date after an outage, before anyone has to wait for that."""
        knowledge = self._app.knowledge
        knowledge.backlog.start()
        while True:
            server.ready = await _logged(knowledge.warm_up)
            if knowledge.llm.service:
                await _logged(knowledge.llm.model)
            await asyncio.sleep(30 if server.ready else 5)

    async def _keep_schedule(self) -> None:
        app, scheduler = (
            self._app,
            AsyncIOScheduler(job_defaults={"misfire_grace_time": None, "coalesce": True}),
        )
        scheduler.add_job(_logged, trigger(app.settings.audit), [self._daily.run_if_due])
        scheduler.add_job(_logged, "interval", [self._tidy], hours=1)
        scheduler.add_job(_logged, "interval", [app.review.upkeep.run], minutes=1)
        if minutes := app.settings.sync_minutes:
            scheduler.add_job(_logged, "interval", [app.knowledge.sync], minutes=minutes)
        scheduler.start()
        try:
            await _logged(self._daily.run_if_due)  # one that was missed while nothing ran
            await asyncio.Event().wait()
        finally:
            scheduler.shutdown(wait=False)

    async def _tidy(self) -> None:
        await self.hub.prune()
        if days := self._app.settings.keep_days:
            await self._app.review.retention.expire(days)
        await self._daily.run_if_due()  # the machine may have slept through its time


async def _logged(job: Callable[[], Awaitable[object]]) -> bool:
    try:
        await job()
    except AskloopError as error:
        log.error("%s", error)
    except Exception:
        log.exception("A background job failed.")
    else:
        return True
    return False


@asynccontextmanager
async def _running(work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """In the background, for as long as the block lasts."""
    task = asyncio.create_task(work)
    task.add_done_callback(lambda _: task.cancelled() or task.result())  # a crash is logged when it happens
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
