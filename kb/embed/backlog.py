"""Fills in the vectors that passages lack, behind keyword search."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import func
from sqlmodel import col, select

from askloop.kb import catalog
from askloop.kb.embed import stored
from askloop.kb.embed.loading import Models
from askloop.kb.embed.model import Vectors
from askloop.kb.read.split import passage_text
from askloop.store.database import Database
from askloop.store.state import revisions
from askloop.store.tables import Document, Passage, Vector
from askloop.store.threads import threaded

log = logging.getLogger(__name__)


def _lacking(model: str, *columns: Any) -> Any:
    embedded = select(Vector.digest).where(catalog.vector_of_passage(model)).exists()
    return select(*columns).select_from(Passage).join(Document).where(catalog.SEARCHABLE, ~embedded)


class Backlog:
    def __init__(self, db: Database, models: Models, update_index: Callable[[int], None]) -> None:
        self._db = db
        self._models = models
        self._update_index = update_index
        self._task: asyncio.Task[None] | None = None
        self._again = False

    def start(self) -> None:
        """Work in the background, until nothing is left."""
        self._again = True
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._work())

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    @threaded
    def size(self, model: str | None = None) -> int:
        with self._db.read() as session:
            lacking = _lacking(model or revisions(self._db).model, func.count(col(Passage.digest).distinct()))
            return int(session.exec(lacking).one())

    async def clear(
        self, model: str | None = None, progress: Callable[[int, int], None] | None = None
    ) -> None:
        total, done = await self.size(model), 0
        left = total
        while left:
            after = 0
            while batch := await self._embed_next(model, after):
                after, done = batch[-1], done + len(batch)
                if progress:
                    progress(min(done, total), total)
            left = await self.size(model)  # an edit may have come in behind us

    async def _work(self) -> None:
        while self._again:
            self._again = False
            try:
                await self.clear()
            except Exception as error:
                log.error("Embedding stopped, and will be tried again in a minute: %s", error)
                await asyncio.sleep(60)
                self._again = True

    async def _embed_next(self, name: str | None, after: int) -> list[int]:
        async with self._db.locks.hold("embedding"):  # or two processes would embed the same batch
            return await asyncio.to_thread(self._embed_batch, name, after)

    def _embed_batch(self, name: str | None, after: int) -> list[int]:
        model = self._models.get(name or revisions(self._db).model)
        with self._db.read() as session:
            lacking = _lacking(model.name, Passage).where(Passage.id > after).order_by(Passage.id)
            passages: Sequence[Passage] = session.exec(lacking.limit(model.batch)).all()
        texts = {passage.digest: passage_text(passage.heading, passage.body) for passage in passages}
        if texts:
            self._save(model.name, list(texts), model.passages(list(texts.values())))
        return [passage.id for passage in passages]

    def _save(self, model: str, digests: list[str], vectors: Vectors) -> None:
        with self._db.write() as session:
            stored.save(session, model, "passage", digests, vectors)
            gained = defaultdict(list)
            for id, kb_id in session.exec(
                select(Passage.id, Document.kb_id).join(Document).where(col(Passage.digest).in_(digests))
            ):
                gained[kb_id].append(id)
            for kb_id, ids in gained.items():
                catalog.log_changes(session, kb_id, ids, vector_only=True)
        for kb_id in gained:
            self._update_index(kb_id)
