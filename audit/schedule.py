"""Runs the audit once a day: across clock changes, restarts and replicas."""

import logging
from datetime import date, datetime, timedelta

from apscheduler.triggers.cron import CronTrigger

from askloop.audit.auditor import Auditor, NothingToAudit
from askloop.audit.pages import summary
from askloop.config.errors import AskloopError
from askloop.config.settings import Audit
from askloop.store.database import Database
from askloop.store.tables import State, now
from askloop.store.threads import threaded

log = logging.getLogger(__name__)


def trigger(settings: Audit) -> CronTrigger:
    at = settings.at
    return CronTrigger(hour=at.hour, minute=at.minute, second=at.second, timezone=settings.timezone)


def due_day(settings: Audit, moment: datetime) -> date:
    """The latest day whose audit time has come."""
    local = moment.astimezone(settings.timezone)
    return local.date() - timedelta(days=local.time() < settings.at)


class DailyAudit:
    """The trigger may fire twice on one day, or be missed. The day that SQL holds decides."""

    def __init__(self, db: Database, settings: Audit, auditor: Auditor) -> None:
        self._db = db
        self._settings = settings
        self._auditor = auditor

    async def run_if_due(self, moment: datetime | None = None) -> None:
        day, last = due_day(self._settings, moment or now()), await self._last()
        if last and last >= day:
            return
        if last:  # a new home has missed nothing
            try:
                log.info("%s", summary(await self._auditor.run(day=day)).partition("\n")[0])
            except NothingToAudit as error:
                log.info("%s", error)
            except AskloopError as error:
                log.error("The daily audit could not run. %s", error)
        await self._done(day)

    @threaded
    def _last(self) -> date | None:
        with self._db.read() as session:
            return session.get_one(State, 1).audited_on

    @threaded
    def _done(self, day: date) -> None:
        with self._db.write() as session:
            session.get_one(State, 1).audited_on = day
