"""What search asks of an index, and how an index follows SQL."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlmodel import Session, col, select

from askloop.kb import catalog
from askloop.kb.embed.model import Vectors
from askloop.kb.read.split import passage_text
from askloop.kb.terms import terms
from askloop.store.tables import Change, Document, Passage

PAIR_WEIGHT = 0.3


@dataclass
class Keywords:
    terms: list[str]
    pairs: list[str]


class Index(ABC):
    """The searchable passages of one KB. It returns raw scores: ranking happens above it. Methods block."""

    @abstractmethod
    def catch_up(self, revision: int, wait: bool) -> None:
        """Apply what SQL has logged. Without `wait`, leave that to whoever is already at it."""

    @abstractmethod
    def rebuild(self) -> None:
        """Start again from SQL."""

    @abstractmethod
    def damage(self) -> str:
        """What is wrong with its storage, if anything. It may be called before `catch_up`."""

    @abstractmethod
    def size(self) -> int:
        """How many passages it holds."""

    @abstractmethod
    def matching(self, keywords: Keywords, limit: int) -> dict[int, float]:
        """The best passages by BM25, with pairs counted at PAIR_WEIGHT."""

    @abstractmethod
    def nearest(self, vector: Vectors, limit: int, also: Sequence[int]) -> dict[int, Vectors]:
        """The vectors of the nearest passages, and of those in `also` that have one."""


def changed_since(session: Session, kb_id: int, revision: int, text_only: bool = False) -> list[int]:
    changes = select(Change.passage_id).where(Change.kb_id == kb_id, Change.revision > revision)
    return sorted(set(session.exec(changes.filter_by(vector_only=False) if text_only else changes)))


def searchable(session: Session, kb_id: int, query: Any, ids: list[int] | None) -> Iterator[Sequence[Any]]:
    """Batches of `query`'s rows, for the passages among `ids`, or for all."""
    query = query.join(Document, Document.id == Passage.document_id).where(catalog.SEARCHABLE)
    if ids is None:
        yield from session.connection().execute(query.where(Document.kb_id == kb_id)).partitions(5000)
        return
    for batch in catalog.batches(ids):
        if rows := session.connection().execute(query.where(col(Passage.id).in_(batch))).all():
            yield rows


TEXTS = select(Passage.id, Passage.heading, Passage.body, col(Document.name).label("name")).add_columns(
    col(Document.record)
)


def passage_terms(row: Any) -> list[str]:
    """For a row of TEXTS. A file's name often holds what its text leaves out: which product it is about."""
    name = "" if row.record else row.name.rpartition(".")[0].replace("_", " ")
    return terms(f"{name}\n{passage_text(row.heading, row.body)}")
