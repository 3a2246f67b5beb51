"""BM25 in tantivy, on disk, shared by the processes of one home."""

import json
import logging
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tantivy
from tantivy import Occur, Query

from askloop.kb.index.base import PAIR_WEIGHT, TEXTS, Keywords, changed_since, passage_terms, searchable
from askloop.kb.terms import pairs
from askloop.store.database import Database
from askloop.store.locks import file_lock
from askloop.store.state import revisions

log = logging.getLogger(__name__)

FORMAT = 1  # raise it when `terms` or the schema changes: the index is then rebuilt

SCHEMA = (
    tantivy.SchemaBuilder()
    .add_integer_field("id", indexed=True, fast=True)
    .add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
    .add_text_field("pairs", tokenizer_name="whitespace", index_option="freq")
    .build()
)


class KeywordIndex:
    def __init__(self, db: Database, kb_id: int, folder: Path) -> None:
        self._db = db
        self._kb_id = kb_id
        self._folder = folder / f"keywords-{FORMAT}"
        # Holds the revision reached. It is written after the commit: applying a change twice is harmless.
        self._mark = self._folder / "reached.json"
        self._searcher: tantivy.Searcher | None = None
        self._revision = -1

    def catch_up(self, revision: int, wait: bool) -> None:
        if revision <= self._revision:
            return
        self._folder.parent.mkdir(parents=True, exist_ok=True)
        usable = self._searcher or self._mark.exists()
        with self._repairing(), file_lock(self._folder.with_suffix(".lock"), wait or not usable) as won:
            if won:
                self._update()
            else:
                self._searcher = self._searcher or self._open().searcher()

    def rebuild(self) -> None:
        """Running searches keep the old files open until they next catch up."""
        self._folder.parent.mkdir(parents=True, exist_ok=True)
        with file_lock(self._folder.with_suffix(".lock")):
            self._mark.unlink(missing_ok=True)
            self._update()

    def damage(self) -> str:
        if not self._mark.exists():
            return "its files are missing"
        with file_lock(self._folder.with_suffix(".lock")):
            try:
                self._open().searcher()
                recorded = json.loads(self._mark.read_text())["files"]
            except ValueError:
                return "it cannot be opened"
            return "" if self._checksums({}) == recorded else "its files have been altered"

    def size(self) -> int:
        assert self._searcher
        return self._searcher.num_docs

    def matching(self, keywords: Keywords, limit: int) -> dict[int, float]:
        with self._repairing():
            return self._matching(keywords, limit)
        return self._matching(keywords, limit)

    def _matching(self, keywords: Keywords, limit: int) -> dict[int, float]:
        searcher = self._searcher
        assert searcher
        found: dict[int, float] = {}
        # Two queries, because tantivy skips ahead only in a union of unweighted terms.
        for field, words, weight in (("terms", keywords.terms, 1), ("pairs", keywords.pairs, PAIR_WEIGHT)):
            any_word = [
                (Occur.Should, Query.term_query(SCHEMA, field, w, "freq")) for w in dict.fromkeys(words)
            ]
            hits = searcher.search(Query.boolean_query(any_word), limit, count=False).hits
            ids = searcher.fast_field_values("id", [address for _, address in hits])
            for id, (score, _) in zip(ids, hits, strict=True):
                assert isinstance(id, int)
                found[id] = found.get(id, 0) + weight * score
        return found

    @contextmanager
    def _repairing(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            # A Rust panic is a BaseException, of a class that cannot be imported.
            if not isinstance(error, ValueError) and type(error).__name__ != "PanicException":
                raise
            log.warning("The keyword index is damaged, and is being rebuilt: %s", error)
            self.rebuild()

    def _checksums(self, known: dict[str, int]) -> dict[str, int]:
        """Of the segments' files, which never change."""
        files = (path for path in self._folder.iterdir() if len(path.name.partition(".")[0]) == 32)
        return {path.name: known.get(path.name) or zlib.crc32(path.read_bytes()) for path in files}

    def _open(self) -> tantivy.Index:
        index = tantivy.Index.open(str(self._folder))
        index.config_reader("manual")
        return index

    def _update(self) -> None:
        revision = revisions(self._db).passages
        mark: dict[str, Any] = json.loads(self._mark.read_text()) if self._mark.exists() else {}
        reached = mark.get("revision")
        with self._db.read() as session:
            if reached is None or reached > revision:  # new, or ahead of a database that was put back
                shutil.rmtree(self._folder, ignore_errors=True)
                self._folder.mkdir()
                tantivy.Index(SCHEMA, str(self._folder))
                changed = None
            else:
                changed = changed_since(session, self._kb_id, reached, text_only=True)
            if changed != []:
                index = self._open()
                writer = index.writer(heap_size=64_000_000, num_threads=1)
                if changed:
                    writer.delete_documents_by_query(Query.term_set_query(SCHEMA, "id", changed))
                for rows in searchable(session, self._kb_id, TEXTS, changed):
                    for row in rows:
                        writer.add_document(_document(row.id, passage_terms(row)))
                writer.commit()
                writer.wait_merging_threads()
        if reached != revision:
            self._mark.with_suffix(".new").write_text(
                json.dumps({"revision": revision, "files": self._checksums(mark.get("files", {}))})
            )
            self._mark.with_suffix(".new").replace(self._mark)
        self._searcher = self._open().searcher()
        self._revision = revision


def _document(id: int, terms: list[str]) -> tantivy.Document:
    document = tantivy.Document(terms=" ".join(terms), pairs=" ".join(pairs(terms)))
    document.add_integer("id", id)
    return document
