"""An assistant is a named set of KBs, prompts and thresholds."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator
from sqlmodel import Session, col, select

from askloop.config.errors import AskloopError, Conflict, NotFound, explain
from askloop.config.settings import Section, Share
from askloop.kb.library import checked_name, find_kb
from askloop.kb.llm.base import PROMPTS
from askloop.store import tables
from askloop.store.database import Database
from askloop.store.state import advance, revisions
from askloop.store.threads import threaded

KEYWORD_WEIGHT = 0.026


class Options(Section):
    greeting: str | None = None
    system_prompt: str = PROMPTS["system"]
    template: str = PROMPTS["template"]
    model: str | None = None
    history: int = Field(3, ge=0, le=50)  # exchanges
    context_characters: int = Field(8000, ge=1, le=10**6)
    passages: int = Field(6, ge=1, le=100)
    candidates: int = Field(24, ge=1, le=1000)
    mode: Literal["hybrid", "vector", "keyword"] = "hybrid"
    fusion: Literal["weighted", "rank"] = "weighted"
    keyword_weight: float = Field(KEYWORD_WEIGHT, ge=0, le=100)
    decline_below: Share = 0.45
    unsure_below: Share = 0.6
    reranker: str | None = None
    no_source: Literal["message", "model"] = "message"
    no_source_message: str | None = None
    learning: bool = True
    credit: Literal["score", "even"] = "score"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.template.count("{data}") != 1 or "{question}" not in self.template:
            raise ValueError("template needs {data} once, and {question}")
        return self


def checked_options(given: dict[str, Any]) -> Options:
    try:
        return Options(**{key: value for key, value in given.items() if value is not None})
    except ValidationError as error:
        raise AskloopError(f"Bad option: {explain(error)}.") from None


@dataclass(frozen=True)
class Assistant:
    id: int
    name: str
    kbs: dict[int, str]  # names by id
    options: Options

    def flat(self) -> dict[str, Any]:
        return {"name": self.name, "kbs": list(self.kbs.values()), **self.options.model_dump()}


class Assistants:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._cached: tuple[int, list[Assistant]] = (-1, [])

    def current(self, revision: int | None = None) -> list[Assistant]:
        """Blocks."""
        revision = revisions(self._db).assistants if revision is None else revision
        if self._cached[0] != revision:
            with self._db.read() as session:
                names = {kb.id: kb.name for kb in session.exec(select(tables.KnowledgeBase))}
                assistants = [
                    Assistant(
                        row.id,
                        row.name,
                        {id: names[id] for id in row.kbs if id in names},
                        Options(**row.options),
                    )
                    for row in session.exec(select(tables.Assistant).where(~col(tables.Assistant.deleted)))
                ]
            self._cached = revision, assistants
        return self._cached[1]

    def find(self, name: str | int, revision: int | None = None) -> Assistant:
        """By name or id. Blocks."""
        for assistant in self.current(revision):
            if name in (assistant.name, assistant.id):
                return assistant
        raise NotFound("no_assistant", name=name)

    @threaded
    def all(self) -> list[Assistant]:
        return self.current()

    @threaded
    def get(self, name: str | int) -> Assistant:
        return self.find(name)

    @threaded
    def create(self, name: str, kbs: list[str]) -> Assistant:
        with self._db.write() as session:
            if session.exec(select(tables.Assistant).filter_by(name=checked_name(name))).first():
                raise Conflict("name_taken", name=name)
            session.add(tables.Assistant(name=name, kbs=[find_kb(session, kb).id for kb in kbs]))
            advance(session, "assistants")
        return self.find(name)

    @threaded
    def update(
        self, name: str, kbs: list[str] | None = None, options: dict[str, Any] | None = None
    ) -> Assistant:
        """An option set to None returns to its default."""
        with self._db.write() as session:
            row = self._row(session, name)
            row.options = checked_options(row.options | (options or {})).model_dump(exclude_unset=True)
            if kbs is not None:
                row.kbs = [find_kb(session, kb).id for kb in kbs]
            advance(session, "assistants")
        return self.find(name)

    @threaded
    def delete(self, name: str) -> None:
        """Its history stays. Its chats close, rather than fall back to KBs that were not meant for them."""
        if name == "default":
            raise AskloopError("The default assistant cannot be deleted.")
        with self._db.write() as session:
            row = self._row(session, name)
            row.deleted, row.name = True, f"{name} (deleted, {row.id})"
            advance(session, "assistants")

    def _row(self, session: Session, name: str) -> tables.Assistant:
        row = session.exec(select(tables.Assistant).filter_by(name=name, deleted=False)).first()
        if not row:
            raise NotFound("no_assistant", name=name)
        return row
