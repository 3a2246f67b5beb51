"""The records of a KB's passages, and the log of changes that indexes follow."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from sqlalchemy import ColumnElement, and_
from sqlmodel import Session, col, delete, insert, select

from askloop.kb.read.split import Chunk
from askloop.kb.text import digest
from askloop.store.state import advance
from askloop.store.tables import Change, Document, Passage, Vector, now

T = TypeVar("T")

SEARCHABLE = and_(col(Passage.state) == "active", col(Document.state) == "active")


def batches(items: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def vector_of_passage(model: str) -> ColumnElement[bool]:
    return and_(
        col(Vector.model) == model, col(Vector.role) == "passage", col(Vector.digest) == Passage.digest
    )


def log_changes(session: Session, kb_id: int, passages: Iterable[int], vector_only: bool = False) -> None:
    if ids := list(passages):
        change = {"kb_id": kb_id, "revision": advance(session, "passages"), "vector_only": vector_only}
        session.connection().execute(insert(Change), [{**change, "passage_id": id} for id in ids])


def passage_ids(session: Session, *conditions: ColumnElement[bool] | bool) -> Sequence[int]:
    return session.exec(select(Passage.id).join(Document).where(*conditions)).all()


def replace_passages(session: Session, kb_id: int, contents: Sequence[tuple[Document, list[Chunk]]]) -> None:
    """Make each document hold these passages. One that is unchanged keeps its id, its edits and its votes."""
    old: dict[tuple[int, str], list[Passage]] = defaultdict(list)
    owned = col(Passage.document_id).in_([document.id for document, _ in contents])
    for passage in session.exec(select(Passage).where(owned).order_by(col(Passage.position).desc())):
        old[passage.document_id, passage.origin].append(passage)

    new = []
    for document, chunks in contents:
        document.digest, document.changed_at = content_digest(chunks), now()
        for position, chunk in enumerate(chunks):
            origin = digest(chunk.text, chunk.quote)
            if same := old.get((document.id, origin)):
                same.pop().sqlmodel_update({"position": position, "place": chunk.place})
                continue
            new.append(
                {
                    "document_id": document.id,
                    "position": position,
                    "heading": chunk.heading,
                    "place": chunk.place,
                    "body": chunk.body,
                    "quote": chunk.quote,
                    "digest": digest(chunk.text),
                    "origin": origin,
                }
            )
    session.flush()
    changed = [passage.id for passages in old.values() for passage in passages]
    for ids in batches(changed):
        session.exec(delete(Passage).where(col(Passage.id).in_(ids)))
    if new:
        changed += session.connection().execute(insert(Passage).returning(col(Passage.id)), new).scalars()
    log_changes(session, kb_id, changed)


def content_digest(chunks: list[Chunk]) -> str:
    return (
        digest(*(part for chunk in chunks for part in (chunk.text, chunk.place, chunk.quote)))
        if chunks
        else ""
    )


def drop_unused_vectors(session: Session) -> None:
    used = select(Passage.id).where(Passage.digest == Vector.digest).exists()
    session.exec(delete(Vector).where(col(Vector.role) == "passage", ~used))
