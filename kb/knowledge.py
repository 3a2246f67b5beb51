"""Wires the knowledge base's parts together, and keeps what is derived in step with SQL."""

import asyncio
import logging
import re
import shutil
import tempfile
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import BinaryIO

from sqlmodel import col, delete, select

from askloop.config.errors import AskloopError, Refusal
from askloop.config.home import Home
from askloop.config.settings import Settings
from askloop.kb.answer.pipeline import Pipeline
from askloop.kb.assistants import Assistants
from askloop.kb.embed.backlog import Backlog
from askloop.kb.embed.loading import Models
from askloop.kb.embed.model import Model
from askloop.kb.index.indexes import Indexes
from askloop.kb.ingest import Ingest, Ingested, Progress
from askloop.kb.learn.learner import Learner
from askloop.kb.library import Library, find_kb
from askloop.kb.llm.gateway import Gateway
from askloop.kb.search.rerank import Rerankers
from askloop.kb.search.retriever import Retriever
from askloop.kb.search.searcher import Searcher
from askloop.kb.search.synonyms import Synonyms
from askloop.kb.text import clean, shorten
from askloop.store.database import Database
from askloop.store.state import revisions
from askloop.store.tables import Folder, KnowledgeBase, State, Vector
from askloop.store.threads import threaded

log = logging.getLogger(__name__)

EMBEDDED_AT_ONCE = 100  # passages: so few take a moment, and are not worth leaving to the background


class Knowledge:
    def __init__(self, db: Database, home: Home, settings: Settings) -> None:
        """Blocks."""
        self._db = db
        self._settings = settings
        self._models = Models(settings.embedding)
        self._learner = Learner(db)
        self.library = Library(db)
        self.assistants = Assistants(db)
        self.indexes = Indexes(db, home.data, settings.weaviate)
        self.synonyms = Synonyms(db, home.synonyms)
        self.backlog = Backlog(db, self._models, self.indexes.update)
        self.llm = Gateway(db, settings.llm)
        searcher = Searcher(db, self._models, self.indexes, self.synonyms, self._learner)
        self.retriever = Retriever(db, self.assistants, searcher, Rerankers(settings.embedding.device))
        self.pipeline = Pipeline(self.retriever, self.llm)

        self.library.set_up(settings.embedding.identity)
        if (model := revisions(db).model) != settings.embedding.identity:
            if self.library.has_no_vectors():
                self._switch_to(settings.embedding.identity)
            else:
                log.warning(
                    "Search keeps to %s, which made its vectors, until you run `askloop reindex`.", model
                )

    async def close(self) -> None:
        await self.backlog.stop()
        await self.llm.close()
        await asyncio.to_thread(self.indexes.close)

    def model(self) -> Model:
        """The embedding model in use. Blocks."""
        return self._models.get(revisions(self._db).model)

    def checked(self, question: str) -> str:
        if len(question) > (limit := self._settings.limits.question_characters):
            raise Refusal("too_long", limit=limit)
        if not (question := clean(question).strip()):
            raise Refusal("no_question")
        return question

    async def ingest(self, paths: Sequence[Path], kb: str, progress: Progress | None = None) -> Ingested:
        return await self._run(kb, lambda ingest: ingest.run(paths, progress))

    async def upload(self, content: BinaryIO, name: str, kb: str) -> Ingested:
        """Only its passages are kept. Its name does no more than pick the reader and label the document."""
        name = shorten(re.split(r"[/\\]", clean(name))[-1], 200)
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "upload" + re.sub(r"[^\w.]", "", Path(name).suffix)[:20])
            await _save(content, path)
            return await self._run(kb, lambda ingest: ingest.upload(path, name))

    async def _run(self, kb: str, work: Callable[[Ingest], Awaitable[Ingested]]) -> Ingested:
        kb_id = await self._kb_id(kb)
        async with self._db.locks.hold(f"ingest-{kb_id}"):
            result = await work(
                Ingest(self._db, kb_id, self._settings.limits, lambda: self.indexes.update(kb_id))
            )
        if await self.backlog.size() <= EMBEDDED_AT_ONCE:
            await self.backlog.clear()
        else:
            self.backlog.start()
        return result

    async def sync(self) -> None:
        """Ingest each known folder again."""
        for path, kb in await self._folders():
            try:
                result = await self.ingest([Path(path)], kb)
            except AskloopError as error:
                log.warning("%s", error)
            else:
                if result.added or result.updated or result.removed:
                    log.info(
                        "%s: %d added, %d updated, %d removed.",
                        path,
                        result.added,
                        result.updated,
                        result.removed,
                    )

    async def settle(self, progress: Progress | None = None) -> None:
        await self.backlog.stop()
        await self.backlog.clear(progress=progress)
        await self.warm_up()

    @threaded
    def warm_up(self) -> None:
        """Load all that a search needs, so that no asker waits for it."""
        state, model = revisions(self._db), self.model()
        kbs = self._kb_ids()
        for kb_id in kbs:
            self.indexes.get(kb_id, state, wait=True).nearest(model.centre, 1, [])
        self._learner.catch_up(model, kbs, state)

    @threaded
    def update_indexes(self) -> None:
        for kb_id in self._kb_ids():
            self.indexes.update(kb_id)

    @threaded
    def verify_indexes(self) -> list[str]:
        """Rebuild any that is damaged or differs from SQL, and say so."""
        with self._db.read() as session:
            kbs = session.exec(select(KnowledgeBase.id, KnowledgeBase.name)).all()
        problems = ((name, self.indexes.verify(id)) for id, name in kbs)
        return [
            f"The index of {name} was damaged ({problem}), and is rebuilt."
            for name, problem in problems
            if problem
        ]

    async def reindex(self, progress: Progress | None = None) -> None:
        """Rebuild the indexes, and move to the model in the settings. Search goes on meanwhile."""
        model = self._settings.embedding.identity
        await self.backlog.clear(model, progress)
        await self._rebuild(model)
        await self.settle()

    async def delete_kb(self, name: str) -> None:
        await asyncio.to_thread(self.indexes.drop, await self.library.delete_kb(name))

    @threaded
    def _rebuild(self, model: str) -> None:
        with self._db.read() as session:
            kbs = session.exec(select(KnowledgeBase)).all()
        # This embeds them.
        self._learner.catch_up(self._models.get(model), [kb.id for kb in kbs], revisions(self._db))
        for kb in kbs:
            self.indexes.rebuild(kb.id, model)
        if model != revisions(self._db).model:
            self._switch_to(model)
            time.sleep(1)  # for searches that began on the old model
            for kb in kbs:
                self.indexes.drop(kb, keep=model)
        with self._db.write() as session:
            session.exec(delete(Vector).where(col(Vector.model) != model))

    def _switch_to(self, model: str) -> None:
        with self._db.write() as session:
            session.get_one(State, 1).model = model

    def _kb_ids(self) -> list[int]:
        with self._db.read() as session:
            return list(session.exec(select(KnowledgeBase.id)))

    @threaded
    def _kb_id(self, name: str) -> int:
        with self._db.read() as session:
            return find_kb(session, name).id

    @threaded
    def _folders(self) -> list[tuple[str, str]]:
        with self._db.read() as session:
            return list(session.exec(select(Folder.path, KnowledgeBase.name).join(KnowledgeBase)))


@threaded
def _save(content: BinaryIO, path: Path) -> None:
    with path.open("wb") as file:
        shutil.copyfileobj(content, file)
