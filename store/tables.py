"""Every record that askloop keeps. A change here needs a migration."""

from datetime import UTC, date, datetime
from typing import Any

from sqlalchemy import JSON, Index, UniqueConstraint
from sqlmodel import Field, SQLModel

# Named constraints can be altered by later migrations, on SQLite too.
SQLModel.metadata.naming_convention = {
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "pk": "pk_%(table_name)s",
}


def now() -> datetime:
    return datetime.now(UTC)


def _with(*constraints: object) -> tuple[object, ...]:
    return *constraints, {"sqlite_autoincrement": True}  # or SQLite would reuse the last deleted id


def _owner(table: str, **options: Any) -> Any:
    return Field(foreign_key=f"{table}.id", ondelete="CASCADE", **options)


class Record(SQLModel):
    __table_args__ = _with()

    id: int = Field(default=None, primary_key=True)


class State(SQLModel, table=True):
    """One row. Its counters tell each process which of its derived data is out of date."""

    id: int = Field(default=1, primary_key=True)
    model: str  # the embedding model that search uses
    passages: int = 0
    lessons: int = 0
    fixes: int = 0
    bad_votes: int = 0
    assistants: int = 0
    audited_on: date | None = None  # the day of the last scheduled audit
    revisited: int = 0  # the passages revision that decided cases were last checked against


# Knowledge


class KnowledgeBase(Record, table=True):
    __tablename__ = "kb"

    name: str = Field(unique=True)
    uid: str  # names its index, so that no other home's or KB's index is taken for it


class Assistant(Record, table=True):
    name: str = Field(unique=True)
    kbs: list[int] = Field(sa_type=JSON)
    options: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)
    deleted: bool = False


class Folder(Record, table=True):
    __table_args__ = _with(UniqueConstraint("kb_id", "path"))

    kb_id: int = _owner("kb")
    path: str


class File(Record, table=True):
    __table_args__ = _with(UniqueConstraint("kb_id", "path"))

    kb_id: int = _owner("kb")
    path: str
    name: str
    digest: str = ""  # of the content that was last read whole
    problem: str = ""


class Document(Record, table=True):
    """Outlives its passages, so that fixes survive a re-ingest and a deletion survives a re-sync."""

    kb_id: int = _owner("kb", index=True)
    file_id: int = _owner("file", index=True)
    record: str = ""  # its id within a JSON Lines file
    name: str = Field(index=True)
    digest: str = ""  # empty once its file no longer holds it
    state: str = "active"  # active, disabled, deleted
    changed_at: datetime = Field(default_factory=now)


class Passage(Record, table=True):
    document_id: int = _owner("document", index=True)
    position: int
    heading: str
    place: str  # such as "page 12"
    body: str
    quote: str  # what to tell an asker, where that differs from the body
    digest: str = Field(index=True)  # of the text that is embedded
    origin: str  # of the passage as it was read, before any edit
    state: str = "active"  # active, disabled, deleted


class Vector(SQLModel, table=True):
    """Keyed by content, so that the same text is never embedded twice."""

    model: str = Field(primary_key=True)
    role: str = Field(primary_key=True)  # passage, question
    digest: str = Field(primary_key=True)
    data: bytes  # little-endian float16


class Change(Record, table=True):
    """The log that indexes follow: this passage was added, altered or removed."""

    __table_args__ = _with(Index(None, "kb_id", "revision"))

    kb_id: int = _owner("kb")
    revision: int
    passage_id: int
    vector_only: bool


# Questions and review


class Exchange(Record, table=True):
    __table_args__ = _with(Index(None, "user", "chat", "at"))

    assistant_id: int = Field(foreign_key="assistant.id")
    user: str
    chat: str = ""
    thread: str = ""
    event: str | None = Field(default=None, unique=True)  # handling an event again finds this answer
    question: str
    resolved: str  # the question, made to stand without its history
    language: str
    text: str
    body: str  # the text without its sources and notes
    outcome: str  # answered, curated, warning, failure, empty, smalltalk
    confidence: float
    sources: list[dict[str, Any]] = Field(sa_type=JSON)
    steps: list[dict[str, Any]] = Field(sa_type=JSON)
    aided: bool = False  # whether feedback changed the top hit
    curated_in: int | None = None  # the case whose written answer was given
    traffic: bool = True  # false for what askloop asks itself
    tokens_in: int = 0
    tokens_out: int = 0
    seconds: float = 0
    at: datetime = Field(default_factory=now, index=True)


class CachedReply(SQLModel, table=True):
    __tablename__ = "cached_reply"

    key: str = Field(primary_key=True)
    text: str
    at: datetime = Field(default_factory=now, index=True)


class Vote(Record, table=True):
    __table_args__ = _with(UniqueConstraint("exchange_id", "user"))

    exchange_id: int = _owner("exchange")
    user: str
    good: bool
    reason: str = ""
    at: datetime = Field(default_factory=now)


class Case(Record, table=True):
    __tablename__ = "badcase"

    assistant_id: int = Field(foreign_key="assistant.id")
    kb_id: int | None  # of its best passage
    replaces: int | None = None  # the first of the cases about one written answer
    question: str
    status: str = Field(default="pending", index=True)  # pending, approved, rejected, closed
    announced: bool = False  # in the review chat
    moderator: str | None = None
    decided_at: datetime | None = None
    at: datetime = Field(default_factory=now)


class Report(Record, table=True):
    """One reason for a case to exist."""

    case_id: int = _owner("badcase", index=True)
    exchange_id: int = _owner("exchange", index=True)
    user: str
    kind: str  # empty, failure, warning, vote, audit, upkeep
    reason: str = ""
    owed: bool = Field(default=False, index=True)  # the asker has yet to get the fix
    cleared: bool = False  # the audit passes this question again
    at: datetime = Field(default_factory=now)


class Decision(Record, table=True):
    """A case's history: who did what, and when."""

    case_id: int = _owner("badcase", index=True)
    action: str  # approved, rejected, undone, returned, closed
    moderator: str
    detail: str = ""
    at: datetime = Field(default_factory=now)


class Fix(Record, table=True):
    """A moderator's word on a question: a written answer, where the answer is, or a synonym."""

    case_id: int | None = _owner("badcase", default=None, index=True)
    assistant_id: int = Field(foreign_key="assistant.id")
    question: str
    answer: str | None = None
    document_id: int | None = _owner("document", default=None, index=True)
    passage_id: int | None = None  # a hint only: a re-ingest may replace the passage
    synonyms: list[str] = Field(default_factory=list, sa_type=JSON)
    overruled: str = ""  # the digest of the passage that search had put first
    source: str = ""  # the digest of the passage that a written answer rests on
    active: bool = True  # false while a later case replaces it
    moderator: str
    at: datetime = Field(default_factory=now)


class Lesson(Record, table=True):
    """What one vote or fix says about one KB's passages. Withdrawing it empties its credit."""

    __table_args__ = _with(UniqueConstraint("origin", "kb_id"), Index(None, "kb_id", "revision"))

    kb_id: int = _owner("kb")
    origin: str  # such as "vote 7" or "fix 3"
    revision: int
    user: str
    question: str
    digest: str = Field(index=True)  # of the question
    verdict: str  # good, bad, fix
    missed: bool  # whether search, without feedback, was wrong here
    credit: list[list[Any]] = Field(sa_type=JSON)  # document id, passage id, heading, share


class AuditRun(Record, table=True):
    __tablename__ = "audit_run"

    report: dict[str, Any] = Field(sa_type=JSON)
    summary: dict[str, Any] = Field(sa_type=JSON)  # enough of it for the trend
    announced: bool = False


# Chat


class Chat(SQLModel, table=True):
    id: str = Field(primary_key=True)  # platform:id
    allowed: bool | None = None  # None leaves it to the platform's settings
    assistant_id: int | None = Field(default=None, foreign_key="assistant.id")
    unprompted: bool = False
    moved_to: str | None = None


class Turn(SQLModel, table=True):
    """Where one user stands in one chat and thread."""

    chat: str = Field(primary_key=True)
    thread: str = Field(primary_key=True)
    user: str = Field(primary_key=True)
    exchange_id: int = _owner("exchange", index=True)
    direct: bool
    language: str
    at: datetime = Field(default_factory=now)
    spoke_in: str | None = None  # the first event of theirs since that answer


class Incoming(Record, table=True):
    __tablename__ = "inbox"
    __table_args__ = _with(Index(None, "lane", "done", "id"))

    key: str = Field(unique=True)
    platform: str
    lane: str  # one user's events in one chat, which are handled in order
    event: dict[str, Any] = Field(sa_type=JSON)  # emptied once handled
    done: bool = Field(default=False, index=True)
    at: datetime = Field(default_factory=now, index=True)


class Outgoing(Record, table=True):
    __tablename__ = "outbox"
    __table_args__ = _with(Index(None, "platform", "chat", "status"), Index(None, "chat", "message_id"))

    platform: str
    chat: str
    message: dict[str, Any] = Field(sa_type=JSON)  # emptied once sent
    exchange_id: int | None = _owner("exchange", default=None, index=True)
    corrects: int | None = None  # the case, if it is a corrected answer
    status: str = Field(default="waiting", index=True)  # waiting, held, sent, failed
    due: datetime = Field(default_factory=now)
    collected_by: str | None = Field(default=None, index=True)  # the event whose HTTP response carried it
    message_id: str | None = None  # the platform's, so that a reply to it can be traced to its answer
    error: str = ""
    at: datetime = Field(default_factory=now)


# The console and the API


class Account(Record, table=True):
    name: str = Field(unique=True)
    role: str
    password: str  # an Argon2 hash; empty if only API keys work


class Token(Record, table=True):
    account_id: int | None = _owner("account", index=True)
    kind: str  # key, login, setup
    digest: str = Field(unique=True)
    expires: datetime | None


class FailedLogin(Record, table=True):
    __tablename__ = "failed_login"

    name: str
    address: str
    at: datetime = Field(default_factory=now)


class ApiChat(SQLModel, table=True):
    __tablename__ = "api_chat"

    id: str = Field(primary_key=True)
    account_id: int = _owner("account", index=True)
    assistant_id: int = Field(foreign_key="assistant.id")
    # For this chat alone, in place of the assistant's.
    options: dict[str, Any] = Field(sa_type=JSON)
    kbs: list[int] | None = Field(sa_type=JSON)
