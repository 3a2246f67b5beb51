"""Opens each KB's index when it is first needed."""

import logging
import shutil
import threading
import time
from pathlib import Path

from sqlalchemy import func
from sqlmodel import select

from askloop.config.errors import Outage
from askloop.config.settings import Weaviate
from askloop.kb import catalog
from askloop.kb.index.base import Index
from askloop.kb.index.local import LocalIndex
from askloop.store.database import Database
from askloop.store.state import Revisions, revisions
from askloop.store.tables import Document, KnowledgeBase, Passage

log = logging.getLogger(__name__)


class Indexes:
    """Its methods block."""

    def __init__(self, db: Database, data: Path, weaviate: Weaviate) -> None:
        self._db = db
        self._folder = data / "index"
        self._open: dict[tuple[int, str], Index] = {}
        self._opening = threading.Lock()
        self._warned = -60.0
        self._cluster = None
        if weaviate.in_use:
            from askloop.kb.index.cluster import Cluster  # its client is slow to import

            self._cluster = Cluster(weaviate, data)

    def close(self) -> None:
        if self._cluster:
            self._cluster.close()

    def get(self, kb_id: int, state: Revisions, wait: bool = False) -> Index:
        index = self._opened(kb_id, state.model)
        index.catch_up(state.passages, wait)
        return index

    def verify(self, kb_id: int) -> str:
        """Hold the index against SQL, and rebuild it if they differ. Returns what was wrong."""
        state = revisions(self._db)
        with self._db.read() as session:
            passages = select(func.count()).select_from(Passage).join(Document).where(catalog.SEARCHABLE)
            expected = session.exec(passages.where(Document.kb_id == kb_id)).one()
        index = self._opened(kb_id, state.model)
        problem = index.damage() if expected else ""
        if not problem:
            index.catch_up(state.passages, wait=True)
            if (held := index.size()) != expected and revisions(self._db).passages == state.passages:
                problem = f"it holds {held} passages, and SQL {expected}"
        if problem:
            index.rebuild()
        return problem

    def update(self, kb_id: int) -> None:
        """After a write. If the index is down, the change waits in SQL's log."""
        try:
            self.get(kb_id, revisions(self._db), wait=True)
        except Outage as error:
            if time.monotonic() - self._warned > 60:
                self._warned = time.monotonic()
                log.warning("%s. The change is stored, and the index will catch up.", str(error).rstrip("."))

    def rebuild(self, kb_id: int, model: str) -> None:
        self._opened(kb_id, model).rebuild()

    def drop(self, kb: KnowledgeBase, keep: str | None = None) -> None:
        """Remove a KB's indexes, but for that of the model `keep`."""
        self._open = {key: index for key, index in self._open.items() if key[0] != kb.id or key[1] == keep}
        if not keep:
            shutil.rmtree(self._folder / kb.uid, ignore_errors=True)
        if self._cluster:
            from askloop.kb.index.weaviate import drop_collections

            drop_collections(self._cluster, kb.uid, keep)

    def _opened(self, kb_id: int, model: str) -> Index:
        with self._opening:
            if (kb_id, model) not in self._open:
                with self._db.read() as session:
                    uid = session.get_one(KnowledgeBase, kb_id).uid
                if self._cluster:
                    from askloop.kb.index.weaviate import WeaviateIndex

                    self._open[kb_id, model] = WeaviateIndex(self._db, kb_id, uid, model, self._cluster)
                else:
                    self._open[kb_id, model] = LocalIndex(self._db, kb_id, model, self._folder / uid)
            return self._open[kb_id, model]
