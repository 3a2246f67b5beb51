"""Words that mean the same, from `synonyms.json` and from moderators' fixes."""

import json
import logging
import re
import uuid
from pathlib import Path

from sqlmodel import select

from askloop.config.errors import AskloopError
from askloop.kb.read.blocks import Unreadable, read_text
from askloop.kb.terms import terms
from askloop.kb.text import fold
from askloop.store.database import Database
from askloop.store.tables import Fix

log = logging.getLogger(__name__)

Groups = list[list[str]]


class Synonyms:
    """Its methods block."""

    def __init__(self, db: Database, path: Path) -> None:
        self._db = db
        self._path = path
        self._stamp: object = None
        self._from_file: Groups = []
        self._revision = -1
        self._by_term: dict[str, list[tuple[str, list[str], int | None]]] = {}
        self.problem = ""

    def expand(self, question: str, assistant_id: int, revision: int) -> dict[str, list[str]]:
        """The question's words that have synonyms, each with those."""
        self.refresh(revision)
        if not self._by_term:
            return {}
        folded, asked = fold(question), terms(question)
        found: dict[str, list[str]] = {}
        for key in dict.fromkeys([*asked, *folded]):
            for word, group, owner in self._by_term.get(key, ()):
                if owner in (None, assistant_id) and _holds(folded, asked, word):
                    found.setdefault(word, []).extend(w for w in group if not _holds(folded, asked, w))
        return {word: others for word, others in found.items() if others}

    def text(self) -> str:
        return self._path.read_text("utf-8-sig", errors="replace") if self._path.exists() else ""

    def save(self, text: str) -> None:
        try:
            parse(text)
        except ValueError as error:
            raise AskloopError(f"The synonyms were not saved: {error}.") from None
        unfinished = self._path.with_suffix(f".{uuid.uuid4().hex}")
        unfinished.write_text(text, encoding="utf-8")
        unfinished.replace(self._path)

    def refresh(self, revision: int) -> None:
        try:
            stat = self._path.stat()
            stamp: object = stat.st_mtime_ns, stat.st_size, stat.st_ino
        except FileNotFoundError:
            stamp = None
        if (stamp, revision) == (self._stamp, self._revision):
            return
        if stamp != self._stamp:
            try:
                self._from_file, self.problem = parse(read_text(self._path)) if stamp else [], ""
            except (ValueError, Unreadable, OSError) as error:
                self.problem = f"{self._path} is broken: {error}"
                log.warning("%s. Its last good version stays in use.", self.problem)
        with self._db.read() as session:
            fixed = session.exec(
                select(Fix.synonyms, Fix.assistant_id).filter_by(active=True, answer=None, document_id=None)
            ).all()
        by_term: dict[str, list[tuple[str, list[str], int | None]]] = {}
        for group, owner in [*((group, None) for group in self._from_file), *fixed]:
            for word in group:
                key = terms(word)[0] if word.isascii() and terms(word) else fold(word)[0]
                by_term.setdefault(key, []).append((word, list(group), owner))
        self._by_term, self._stamp, self._revision = by_term, stamp, revision


def parse(text: str) -> Groups:
    entries = json.loads(text.strip() or "{}")
    if not isinstance(entries, dict):
        raise ValueError('it must be an object, such as {"servo": ["drive"]}')
    groups = []
    for word, others in entries.items():
        if word.startswith("_"):
            continue
        others = [others] if isinstance(others, str) else others
        if not isinstance(others, list) or not all(isinstance(other, str) for other in others):
            raise ValueError(f'"{word}" needs a list of words')
        groups.append([w.strip() for w in (word, *others) if w.strip()])
    return groups


def _holds(folded: str, asked: list[str], word: str) -> bool:
    if not word.isascii():
        return fold(word) in folded
    if stems := terms(word):
        return f" {' '.join(stems)} " in f" {' '.join(asked)} "
    return bool(re.search(rf"(?<![a-z0-9]){re.escape(fold(word))}(?![a-z0-9])", folded))
