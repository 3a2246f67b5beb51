"""Starts every configured platform, and keeps one's failure from the others."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from datetime import timedelta
from functools import partial
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from sqlalchemy import or_
from sqlmodel import col, delete

from askloop.bots.adapter import Adapter, cause_of
from askloop.bots.conversation import Conversation
from askloop.bots.inbox import Inbox
from askloop.bots.notices import Notices
from askloop.config.errors import AskloopError
from askloop.config.settings import Access, Settings
from askloop.review.desk import Desk
from askloop.store.database import Database
from askloop.store.tables import Incoming, Outgoing, now
from askloop.store.threads import threaded

log = logging.getLogger(__name__)

KEPT = timedelta(days=7)  # far longer than any platform redelivers


def configured(settings: Settings) -> dict[str, tuple[type[Adapter[Any]], Access]]:
    """Only their SDKs are imported."""
    built_in = {
        "telegram": ("Telegram", settings.telegram, settings.telegram.token),
        "slack": ("Slack", settings.slack, settings.slack.bot_token),
        "wecom": ("WeCom", settings.wecom, settings.wecom.secret),
        "wechat": ("WeChat", settings.wechat, settings.wechat.token),
    }
    platforms: dict[str, tuple[type[Adapter[Any]], Access]] = {
        name: (resolve_name(f"askloop.bots.platforms.{name}:{adapter}"), access)
        for name, (adapter, access, credential) in built_in.items()
        if credential
    }
    for name, access in settings.platforms.items():
        if name in (*built_in, "terminal") or not (
            points := entry_points(group="askloop.platforms", name=name)
        ):
            raise AskloopError(f"No installed plugin provides platforms.{name}.")
        platforms[name] = points[name].load(), access
    return platforms


class Hub:
    def __init__(self, db: Database, settings: Settings, desk: Desk, conversation: Conversation) -> None:
        self._db = db
        self.inboxes = {
            name: Inbox(db, name, conversation, partial(adapter, access))
            for name, (adapter, access) in configured(settings).items()
        }
        self._notices = Notices(db, settings, desk, list(self.inboxes.values()))

    async def run(self) -> None:
        """Until cancelled."""
        lead = self._db.locks.lead
        async with asyncio.TaskGroup() as tasks:
            for name, inbox in self.inboxes.items():
                tasks.create_task(lead(f"platform-{name}", partial(self._lead, inbox)))
                if self._db.networked:  # every replica handles events, wherever they arrived
                    tasks.create_task(inbox.lanes.run())
            if self.inboxes:
                tasks.create_task(self._notices.run())

    async def finish(self) -> None:
        await asyncio.gather(*(inbox.lanes.finish() for inbox in self.inboxes.values()))
        await asyncio.gather(*(inbox.outbox.lanes.finish() for inbox in self.inboxes.values()))

    async def close(self) -> None:
        await asyncio.gather(*(inbox.adapter.close() for inbox in self.inboxes.values()))

    @threaded
    def prune(self) -> None:
        """An answer's message id stays, since a reply to it is a vote at any time."""
        old = now() - KEPT
        with self._db.write() as session:
            session.exec(delete(Incoming).where(col(Incoming.done), col(Incoming.at) < old))
            finished = col(Outgoing.status).in_(["sent", "failed"]), col(Outgoing.at) < old
            session.exec(
                delete(Outgoing).where(
                    *finished, or_(col(Outgoing.exchange_id).is_(None), col(Outgoing.message_id).is_(None))
                )
            )

    async def _lead(self, inbox: Inbox) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_keep_up(inbox.platform, inbox.adapter.listen))
            tasks.create_task(inbox.outbox.lanes.run())
            if not self._db.networked:
                tasks.create_task(inbox.lanes.run())


async def _keep_up(platform: str, listen: Callable[[], Coroutine[Any, Any, None]]) -> None:
    pause = 0.25
    while True:
        started = time.monotonic()
        try:
            return await listen()
        except Exception as error:
            pause = 0.5 if time.monotonic() - started > pause + 5 else min(2 * pause, 60)
            wait = getattr(error, "after", None) or pause
            log.log(
                logging.ERROR if isinstance(error, AskloopError) else logging.WARNING,
                "%s: %s. Trying again in %g s.",
                platform,
                cause_of(error),
                wait,
            )
            await asyncio.sleep(wait)
