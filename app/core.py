"""The `Askloop` class: one home, with every part wired."""

import asyncio
import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from askloop.audit.stats import Stats, gather_stats
from askloop.config.errors import AskloopError
from askloop.config.home import Home
from askloop.config.settings import load_settings, revealed
from askloop.kb.ingest import Ingested, Progress
from askloop.kb.knowledge import Knowledge
from askloop.kb.llm.base import OnText
from askloop.kb.search.hits import Hit
from askloop.review.cases import Badcase, Remedy
from askloop.review.desk import Desk
from askloop.review.exchanges import Answer, Asker
from askloop.store.database import Database

if TYPE_CHECKING:
    from askloop.accounts import Accounts
    from askloop.audit.auditor import Auditor
    from askloop.audit.report import Report

Paths = Iterable[str | os.PathLike[str]]

MOST_HITS = 1000


class Askloop:
    """Use it as `async with Askloop(home) as app`. A user's mistake raises `AskloopError`."""

    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        self.home = Home(home)

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(self._open)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.knowledge.close()
        self.db.close()

    def _open(self) -> None:
        self.home.create()
        self.settings = settings = load_settings(self.home)
        self.db = Database(self.home.data, revealed(settings.database_url))
        self.knowledge = Knowledge(self.db, self.home, settings)
        self.review = Desk(self.db, self.home, self.knowledge)
        self.library = self.knowledge.library
        self.assistants = self.knowledge.assistants

    # These two are imported on first use, so that most commands start without them.

    @cached_property
    def auditor(self) -> "Auditor":
        from askloop.audit.auditor import Auditor

        return Auditor(self.db, self.home, self.settings, self.knowledge, self.review)

    @cached_property
    def accounts(self) -> "Accounts":
        from askloop.accounts import Accounts

        return Accounts(self.db)

    async def ingest(
        self, paths: Paths | str | os.PathLike[str], kb: str = "default", progress: Progress | None = None
    ) -> Ingested:
        """Read files and folders. It returns once they can be searched; vectors fill in behind."""
        paths = [paths] if isinstance(paths, str | os.PathLike) else paths
        roots = await asyncio.to_thread(lambda: [Path(path).expanduser().resolve() for path in paths])
        result = await self.knowledge.ingest(roots, kb, progress)
        await self.review.upkeep.run()
        return result

    async def settle(self, progress: Progress | None = None) -> None:
        """Wait until indexing and learning have caught up."""
        await self.knowledge.settle(progress)
        await self.review.upkeep.run()

    async def search(self, text: str, limit: int = 6, assistant: str = "default") -> list[Hit]:
        """Ranks exactly as `ask` does, and stores nothing."""
        if not 0 <= limit <= MOST_HITS:
            raise AskloopError(f"The limit must be from 0 to {MOST_HITS}.")
        ranking = await self.knowledge.retriever.search(self.knowledge.checked(text), assistant, limit)
        if ranking.incomplete:
            self.knowledge.backlog.start()
        return ranking.hits[:limit]

    async def ask(
        self,
        text: str,
        user: str = "anonymous",
        chat: str | None = None,
        assistant: str = "default",
        on_text: OnText | None = None,
    ) -> Answer:
        """With a `chat`, this user's earlier questions there are its history."""
        return await self.review.exchanges.ask(text, Asker(user, chat or ""), assistant, on_text=on_text)

    async def vote(self, answer_id: int, user: str, good: bool | None, reason: str = "") -> Badcase | None:
        """`good=None` withdraws the vote. A bad vote returns its case."""
        case_id = await self.review.votes.cast(answer_id, user, good, reason)
        return await self.review.cases.get(case_id) if case_id else None

    async def cases(self, status: str = "pending", limit: int | None = None) -> list[Badcase]:
        return await self.review.cases.list(status, limit)

    async def approve(
        self,
        case_id: int,
        moderator: str,
        *,
        answer: str | None = None,
        document: str | int | None = None,
        passage: int | None = None,
        synonyms: Sequence[str] = (),
    ) -> Badcase:
        """With no fix, the case becomes a confirmed gap."""
        await self.review.decisions.approve(case_id, moderator, Remedy(answer, document, passage, synonyms))
        return await self.review.cases.get(case_id)

    async def reject(self, case_id: int, moderator: str) -> Badcase:
        await self.review.decisions.reject(case_id, moderator)
        return await self.review.cases.get(case_id)

    async def undo(self, case_id: int, moderator: str) -> Badcase:
        await self.review.decisions.undo(case_id, moderator)
        return await self.review.cases.get(case_id)

    async def audit(self, everything: bool = False) -> "Report":
        """With `everything`, each question's full answer is checked, not only a sample's."""
        return await self.auditor.run(everything)

    async def stats(self, days: int = 14) -> Stats:
        return await gather_stats(self.db, days)
