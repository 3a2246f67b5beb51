"""Opens each KB's index when it is first needed."""

import shutil
import threading
from pathlib import Path

from askloop.kb.index.base import Index
from askloop.kb.index.local import LocalIndex
from askloop.store.database import Database
from askloop.store.state import Revisions, revisions
from askloop.store.tables import KnowledgeBase


class Indexes:
    """Its methods block."""

    def __init__(self, db: Database, folder: Path) -> None:
        self._db = db
        self._folder = folder
        self._open: dict[int, tuple[str, Index]] = {}
        self._opening = threading.Lock()

    def get(self, kb_id: int, state: Revisions, wait: bool = False) -> Index:
        with self._opening:
            model, index = self._open.get(kb_id, (None, None))
            if index is None or model != state.model:
                with self._db.read() as session:
                    uid = session.get_one(KnowledgeBase, kb_id).uid
                index = LocalIndex(self._db, kb_id, state.model, self._folder / uid)
                self._open[kb_id] = state.model, index
        index.catch_up(state.passages, wait)
        return index

    def update(self, kb_id: int) -> None:
        self.get(kb_id, revisions(self._db), wait=True)

    def rebuild(self, kb_id: int, state: Revisions) -> None:
        self.get(kb_id, state, wait=True).rebuild()

    def drop(self, kb: KnowledgeBase) -> None:
        self._open.pop(kb.id, None)
        shutil.rmtree(self._folder / kb.uid, ignore_errors=True)
