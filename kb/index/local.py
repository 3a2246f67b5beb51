"""The index that needs no server: keywords on disk, vectors in memory."""

import threading
from collections.abc import Sequence
from pathlib import Path

from sqlmodel import select

from askloop.kb import catalog
from askloop.kb.embed.model import Vectors
from askloop.kb.embed.stored import unpack
from askloop.kb.index.base import Index, Keywords, changed_since, searchable
from askloop.kb.index.keywords import KeywordIndex
from askloop.kb.index.matrix import Matrix
from askloop.store.database import Database
from askloop.store.state import revisions
from askloop.store.tables import Passage, Vector


class LocalIndex(Index):
    def __init__(self, db: Database, kb_id: int, model: str, folder: Path) -> None:
        self._db = db
        self._kb_id = kb_id
        self._model = model
        self._keywords = KeywordIndex(db, kb_id, folder)
        self._matrix = Matrix()
        self._matrix_lock = threading.Lock()
        self._wanted = 0
        self._loaded: int | None = None

    def catch_up(self, revision: int, wait: bool) -> None:
        self._keywords.catch_up(revision, wait)
        self._wanted = max(self._wanted, revision)  # vectors load when first searched: an ingest needs none

    def rebuild(self) -> None:
        self._keywords.rebuild()
        self._loaded = None

    def damage(self) -> str:
        return self._keywords.damage()

    def size(self) -> int:
        return self._keywords.size()

    def matching(self, keywords: Keywords, limit: int) -> dict[int, float]:
        return self._keywords.matching(keywords, limit)

    def nearest(self, vector: Vectors, limit: int, also: Sequence[int]) -> dict[int, Vectors]:
        with self._matrix_lock:
            if self._loaded is None or self._loaded < self._wanted:
                self._load()
            ids = [*self._matrix.nearest(vector, limit), *(id for id in also if id in self._matrix)]
            return dict(zip(ids, self._matrix.get(ids), strict=True))

    def _load(self) -> None:
        revision = revisions(self._db).passages
        with self._db.read() as session:
            changed = None if self._loaded is None else changed_since(session, self._kb_id, self._loaded)
            if changed is None:
                self._matrix = Matrix()
            self._matrix.remove(changed or ())
            vectors = select(Passage.id, Vector.data).join(Vector, catalog.vector_of_passage(self._model))
            for rows in searchable(session, self._kb_id, vectors, changed):
                self._matrix.add([row.id for row in rows], unpack([row.data for row in rows]))
        self._loaded = revision
