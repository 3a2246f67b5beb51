"""The index in Weaviate: a collection for each KB and embedding model, holding our own terms and vectors."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar
from uuid import UUID

import numpy as np
from sqlmodel import col
from weaviate.classes.config import Configure, DataType, Property, StopwordsPreset, Tokenization
from weaviate.classes.data import DataObject
from weaviate.classes.query import Filter, MetadataQuery
from weaviate.collections import Collection

from askloop.config.errors import Outage
from askloop.kb import catalog
from askloop.kb.embed.model import Vectors
from askloop.kb.embed.stored import unpack
from askloop.kb.index.base import (
    PAIR_WEIGHT,
    TEXTS,
    Index,
    Keywords,
    changed_since,
    passage_terms,
    searchable,
)
from askloop.kb.index.cluster import Cluster
from askloop.kb.terms import pairs
from askloop.kb.text import digest
from askloop.store.database import Database
from askloop.store.state import revisions
from askloop.store.tables import Vector

T = TypeVar("T")

FORMAT = 1
MARK = UUID(int=2**64)  # the object that holds the revision reached. A passage's UUID is its id.
BM25_SCALE = 2.2  # Weaviate leaves the factor k1 + 1 out of BM25
BATCH = 200
ATTEMPTS = 4


def _name(kb_uid: str, model: str) -> str:
    return f"Askloop_{kb_uid}_{digest(str(FORMAT), model)[:8]}"


class WeaviateIndex(Index):
    def __init__(self, db: Database, kb_id: int, kb_uid: str, model: str, cluster: Cluster) -> None:
        self.name = _name(kb_uid, model)
        self._db = db
        self._kb_id = kb_id
        self._model = model
        self._cluster = cluster
        self._revision = -1
        self._size: int | None = None

    def catch_up(self, revision: int, wait: bool) -> None:
        if revision <= self._revision:
            return
        if wait or (self._revision < 0 and self._reached() is None):
            with self._db.locks.blocking(self.name):
                self._update(self._reached())
        elif self._db.locks.acquire(self.name):
            try:
                self._update(self._reached())
            finally:
                self._db.locks.release(self.name)

    def rebuild(self) -> None:
        with self._db.locks.blocking(self.name):
            self._update(None)

    def damage(self) -> str:
        self._size = None
        return "its collection is missing or unfinished" if self._reached() is None else ""

    def size(self) -> int:
        if self._size is None:
            self._size = (self._call(lambda c: c.aggregate.over_all(total_count=True).total_count) or 1) - 1
        return self._size

    def matching(self, keywords: Keywords, limit: int) -> dict[int, float]:
        def search(collection: Collection) -> dict[int, float]:
            found: dict[int, float] = {}
            for field, words, weight in (
                ("terms", keywords.terms, 1),
                ("pairs", keywords.pairs, PAIR_WEIGHT),
            ):
                if text := " ".join(dict.fromkeys(words)):
                    options: Any = {"return_metadata": MetadataQuery(score=True), "return_properties": False}
                    for hit in collection.query.bm25(
                        text, query_properties=[field], limit=limit, **options
                    ).objects:
                        found[hit.uuid.int] = (
                            found.get(hit.uuid.int, 0) + weight * BM25_SCALE * hit.metadata.score
                        )
            return found

        return self._call(search)

    def nearest(self, vector: Vectors, limit: int, also: Sequence[int]) -> dict[int, Vectors]:
        def search(collection: Collection) -> dict[int, Vectors]:
            options: Any = {"include_vector": True, "return_properties": False}
            hits = collection.query.near_vector(vector.tolist(), limit=limit, **options).objects
            if others := set(also).difference(hit.uuid.int for hit in hits):
                hits += collection.query.fetch_objects(
                    filters=_among(others), limit=len(others), **options
                ).objects
            return {hit.uuid.int: np.array(v, np.float32) for hit in hits if (v := hit.vector.get("default"))}

        return self._call(search)

    def _call(self, work: Callable[[Collection], T], seconds: float = 10) -> T:
        try:
            return self._cluster.call(lambda client: work(client.collections.use(self.name)), seconds)
        except Outage:
            self._revision = -1  # it may come back empty
            raise

    def _reached(self) -> int | None:
        mark = self._call(lambda c: c.query.fetch_object_by_id(MARK) if c.exists() else None)
        return int(str(mark.properties["revision"])) if mark else None

    def _update(self, reached: int | None) -> None:
        revision = revisions(self._db).passages
        with self._db.read() as session:
            if reached is None or reached > revision:
                # Written over, not dropped, so that it goes on answering.
                changed, stale = None, self._create()
            else:
                stale = set(changed := changed_since(session, self._kb_id, reached))
            rows = TEXTS.add_columns(col(Vector.data)).outerjoin(
                Vector, catalog.vector_of_passage(self._model)
            )
            for found in searchable(session, self._kb_id, rows, changed):
                for batch in catalog.batches(found, BATCH):
                    self._put(list(map(_object, batch)))
                stale.difference_update(row.id for row in found)
        for ids in catalog.batches(list(stale)):  # one request deletes 10,000 at most
            if self._call(lambda c, ids=ids: c.data.delete_many(_among(ids)).failed, 120):  # type: ignore[misc]
                raise Outage("Weaviate failed to delete some passages.")
        if reached != revision:
            self._put([DataObject({"revision": revision}, MARK)])
        self._revision, self._size = revision, None

    def _create(self) -> set[int]:
        """Returns the ids that it already holds."""
        words: Any = {
            "data_type": DataType.TEXT,
            "tokenization": Tokenization.WHITESPACE,
            "index_filterable": False,
        }
        definition: Any = {
            "properties": [
                Property(name="terms", **words),
                Property(name="pairs", **words),
                Property(name="revision", data_type=DataType.INT),
            ],
            "vector_config": Configure.Vectors.self_provided(),
            "inverted_index_config": Configure.inverted_index(stopwords_preset=StopwordsPreset.NONE),
            "replication_config": Configure.replication(self._cluster.replication),
        }
        self._cluster.call(
            lambda client: (
                client.collections.exists(self.name) or client.collections.create(self.name, **definition)
            ),
            60,
        )
        return self._call(
            lambda c: {item.uuid.int for item in c.iterator(return_properties=[], cache_size=5000)}, 3600
        ) - {MARK.int}

    def _put(self, objects: list[Any]) -> None:
        """A batch reports its failures and does not raise them, so they are picked out and sent again."""
        for attempt in range(ATTEMPTS):
            time.sleep(0.2 * (2**attempt - 1))
            errors = self._call(lambda c, batch=objects: c.data.insert_many(batch).errors, 120)  # type: ignore[misc]
            if not errors:
                return
            objects = [objects[position] for position in errors]
        raise Outage(f"Weaviate refused {len(objects)} passages: {next(iter(errors.values())).message}")


def _among(ids: Iterable[int]) -> Any:
    return Filter.by_id().contains_any([UUID(int=id) for id in ids])


def _object(row: Any) -> Any:
    terms = passage_terms(row)
    vector = {"default": unpack([row.data])[0].tolist()} if row.data else None
    return DataObject({"terms": " ".join(terms), "pairs": " ".join(pairs(terms))}, UUID(int=row.id), vector)


def drop_collections(cluster: Cluster, kb_uid: str, keep: str | None) -> None:
    names = cluster.call(lambda client: list(client.collections.list_all()))
    for name in names:
        if kb_uid in name and not (keep and name == _name(kb_uid, keep)):
            cluster.call(lambda client, name=name: client.collections.delete(name), 60)  # type: ignore[misc]
