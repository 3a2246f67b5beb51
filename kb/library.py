"""Listing and tending KBs, documents and passages."""

import os
import re
import uuid
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlalchemy import func
from sqlmodel import Session, col, delete, select

from askloop.config.errors import AskloopError, Conflict, NotFound
from askloop.kb import catalog
from askloop.kb.read.split import passage_text
from askloop.kb.search.hits import locate
from askloop.kb.text import clean, digest
from askloop.store.database import Database
from askloop.store.state import advance
from askloop.store.tables import (
    Assistant,
    Document,
    File,
    Fix,
    Folder,
    KnowledgeBase,
    Passage,
    State,
    Vector,
    now,
)
from askloop.store.threads import threaded

LARGEST_ID = 2**31 - 1


@dataclass
class KbInfo:
    id: int
    name: str
    documents: int
    passages: int
    folders: list[str]


@dataclass
class DocumentInfo:
    id: int
    name: str
    kb: str
    path: str
    state: str
    passages: int
    changed_at: datetime


@dataclass
class Link:
    id: int
    question: str


@dataclass
class PassageInfo:
    id: int
    location: str
    body: str
    state: str
    links: list[Link]


def checked_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise AskloopError("A name has up to 64 letters, digits, dots, dashes and underscores.")
    return name


def find_kb(session: Session, name: str) -> KnowledgeBase:
    kb = session.exec(select(KnowledgeBase).filter_by(name=name)).first()
    if not kb:
        raise NotFound("no_kb", name=name)
    return kb


def find_document(session: Session, name: str | int, kbs: list[int] | None = None) -> Document:
    """By name, else by id. "#12" is always an id."""
    present = select(Document).where(Document.digest != "")
    if kbs is not None:
        present = present.where(col(Document.kb_id).in_(kbs))
    found = session.exec(present.filter_by(name=name)).all() if isinstance(name, str) else []
    if not found and (id := re.fullmatch(r"#?([0-9]{1,9})", str(name))):
        found = session.exec(present.filter_by(id=int(id[1]))).all()
    if not found:
        raise NotFound("no_document", name=name)
    if len(found) > 1:
        raise Conflict("which_document", name=name, ids=", ".join(f"#{document.id}" for document in found))
    return found[0]


def find_passage(session: Session, id: int, kbs: list[int] | None = None) -> tuple[Passage, Document]:
    passage = session.get(Passage, id) if 0 < id <= LARGEST_ID else None
    if passage and passage.state != "deleted":
        document = session.get_one(Document, passage.document_id)
        if kbs is None or document.kb_id in kbs:
            return passage, document
    raise NotFound("no_passage", id=id)


class Library:
    def __init__(self, db: Database) -> None:
        self._db = db

    def set_up(self, model: str) -> None:
        """Give a new home its default KB and assistant. Blocks."""
        with self._db.read() as session:
            if session.get(State, 1):
                return
        with self._db.write() as session:
            if not session.get(State, 1):
                kb = KnowledgeBase(name="default", uid=uuid.uuid4().hex)
                session.add_all([State(model=model), kb])
                session.flush()
                session.add(Assistant(name="default", kbs=[kb.id]))

    def has_no_vectors(self) -> bool:
        """Blocks."""
        with self._db.read() as session:
            return session.exec(select(Vector.digest).filter_by(role="passage").limit(1)).first() is None

    @threaded
    def kbs(self) -> list[KbInfo]:
        with self._db.read() as session:
            counts = (
                select(func.count(col(Document.id).distinct()), func.count())
                .select_from(Passage)
                .join(Document)
            )
            return [
                KbInfo(
                    kb.id,
                    kb.name,
                    *session.exec(counts.where(Document.kb_id == kb.id, catalog.SEARCHABLE)).one(),
                    list(session.exec(select(Folder.path).filter_by(kb_id=kb.id))),
                )
                for kb in session.exec(select(KnowledgeBase).order_by(KnowledgeBase.name)).all()
            ]

    @threaded
    def create_kb(self, name: str) -> None:
        with self._db.write() as session:
            session.add(KnowledgeBase(name=self._free(session, name), uid=uuid.uuid4().hex))

    @threaded
    def rename_kb(self, name: str, new_name: str) -> None:
        with self._db.write() as session:
            find_kb(session, name).name = self._free(session, new_name)
            advance(session, "assistants")

    @threaded
    def delete_kb(self, name: str) -> KnowledgeBase:
        with self._db.write() as session:
            kb = find_kb(session, name)
            session.delete(kb)
            session.flush()
            catalog.drop_unused_vectors(session)
            advance(session, "assistants")
            return kb

    @threaded
    def documents(
        self, kb: str | None = None, containing: str = "", limit: int | None = None, offset: int = 0
    ) -> list[DocumentInfo]:
        passages = select(func.count()).where(Passage.document_id == Document.id, Passage.state != "deleted")
        query: Any = (
            select(Document, KnowledgeBase.name, File.path, passages.scalar_subquery())
            .join(KnowledgeBase, col(KnowledgeBase.id) == Document.kb_id)
            .join(File, col(File.id) == Document.file_id)
            .where(Document.digest != "", col(Document.name).icontains(containing, autoescape=True))
            .order_by(Document.name, col(Document.id))
        )
        with self._db.read() as session:
            if kb:
                query = query.where(Document.kb_id == find_kb(session, kb).id)
            return [
                DocumentInfo(
                    document.id, document.name, name, path, document.state, count, document.changed_at
                )
                for document, name, path, count in session.exec(query.limit(limit).offset(offset))
            ]

    @threaded
    def document(self, document: str | int) -> Document:
        with self._db.read() as session:
            return find_document(session, document)

    @threaded
    def problems(self) -> list[File]:
        """The files that could not be read, or not in full."""
        with self._db.read() as session:
            return list(session.exec(select(File).where(File.problem != "").order_by(File.name)))

    @threaded
    def passages(self, document: str | int, limit: int | None = None, offset: int = 0) -> list[PassageInfo]:
        with self._db.read() as session:
            id = find_document(session, document).id
            links = defaultdict(list)
            for fix in session.exec(select(Fix).filter_by(document_id=id, case_id=None)):
                links[fix.passage_id].append(Link(fix.id, fix.question))
            query = select(Passage).filter_by(document_id=id).where(Passage.state != "deleted")
            passages = session.exec(query.order_by(col(Passage.position)).limit(limit).offset(offset))
            return [
                PassageInfo(p.id, locate(p.place, p.heading), p.body, p.state, links[p.id]) for p in passages
            ]

    @threaded
    def enable_document(self, document: str | int, enabled: bool = True) -> None:
        with self._db.write() as session:
            row = find_document(session, document)
            row.state, row.changed_at = "active" if enabled else "disabled", now()
            catalog.log_changes(session, row.kb_id, catalog.passage_ids(session, Document.id == row.id))

    @threaded
    def delete_document(self, document: str | int) -> None:
        """It stays deleted when its folder is ingested again. Ingesting its file by name brings it back."""
        with self._db.write() as session:
            row = find_document(session, document)
            catalog.log_changes(session, row.kb_id, catalog.passage_ids(session, Document.id == row.id))
            session.exec(delete(Passage).filter_by(document_id=row.id))
            row.state, row.digest, row.changed_at = "deleted", "", now()
            catalog.drop_unused_vectors(session)

    @threaded
    def forget_folder(self, folder: Path, kb: str) -> None:
        """Stop syncing it, and remove its documents."""
        path = str(folder.expanduser().resolve())
        with self._db.write() as session:
            kb_id = find_kb(session, kb).id
            if not session.exec(delete(Folder).filter_by(kb_id=kb_id, path=path)).rowcount:
                raise AskloopError(f"{path} is not a folder of {kb}. `askloop kb list` shows them.")
            # Not by LIKE, which ignores case on SQLite.
            inside = (col(File.kb_id) == kb_id) & (func.substr(File.path, 1, len(path) + 1) == path + os.sep)
            files = col(Document.file_id).in_(select(File.id).where(inside))
            catalog.log_changes(session, kb_id, catalog.passage_ids(session, files))
            session.exec(delete(File).where(inside))
            catalog.drop_unused_vectors(session)

    @threaded
    def edit_passage(self, id: int, body: str) -> None:
        """The edit holds until the passage changes in its file."""
        if not (body := clean(body).strip()):
            raise AskloopError("A passage needs some text. To remove it, delete it.")
        with self._db.write() as session:
            passage, document = find_passage(session, id)
            passage.body, passage.quote, passage.digest = (
                body,
                "",
                digest(passage_text(passage.heading, body)),
            )
            document.changed_at = now()
            catalog.log_changes(session, document.kb_id, [id])

    async def enable_passage(self, id: int, enabled: bool = True) -> None:
        await self._set_state(id, "active" if enabled else "disabled")

    async def delete_passage(self, id: int) -> None:
        await self._set_state(id, "deleted")

    @threaded
    def _set_state(self, id: int, state: str) -> None:
        with self._db.write() as session:
            passage, document = find_passage(session, id)
            passage.state, document.changed_at = state, now()
            if state == "deleted":  # the row stays, so that a re-ingest knows not to add it again
                passage.body = passage.quote = passage.digest = ""
            catalog.log_changes(session, document.kb_id, [id])

    def _free(self, session: Session, name: str) -> str:
        if session.exec(select(KnowledgeBase).filter_by(name=checked_name(name))).first():
            raise Conflict("name_taken", name=name)
        return name
