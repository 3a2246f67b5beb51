"""The engine and its transactions, on SQLite or PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pydantic_core import from_json, to_json
from sqlalchemy import URL, Engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DatabaseError
from sqlmodel import Session, create_engine

from askloop.config.errors import AskloopError
from askloop.store.locks import AdvisoryLocks, FileLocks, file_lock
from askloop.store.statements import Statement

MIGRATIONS = Path(__file__).parent / "migrations"

# So that PostgreSQL soon frees the locks of a replica whose machine has vanished.
_POSTGRES_OPTIONS = (
    "-c tcp_keepalives_idle=10 -c tcp_keepalives_interval=3 -c tcp_keepalives_count=3 -c timezone=UTC"
)


_BEGIN = Statement(text("BEGIN IMMEDIATE").columns())  # a Statement declares its columns, even if none
_LOCK = Statement(text("SELECT pg_advisory_xact_lock(0)"))


class Database:
    """Its methods block."""

    def __init__(self, folder: Path, url: str | None = None) -> None:
        self.engine = _engine(url or URL.create("sqlite", database=str(folder / "askloop.db")))
        self.networked = self.engine.name == "postgresql"
        self.locks = AdvisoryLocks(self.engine) if self.networked else FileLocks(folder)
        # SQLite makes a second writer sleep and retry. Within one process, a queue is far quicker.
        self._writer = threading.Lock()
        try:
            with file_lock(folder / "migration.lock"):
                self._migrate()
        except DatabaseError as error:
            cause = str(error.orig).strip().splitlines()[0]
            raise AskloopError(
                f"Cannot open the database {self.engine.url.set(query={})}: {cause}."
            ) from None

    def close(self) -> None:
        self.locks.close()
        self.engine.dispose()

    def read(self) -> Session:
        return Session(self.engine)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction. Writers take turns, so what it reads stays true, and ids commit in order."""
        with self._writer, self.engine.begin() as connection, Session(connection) as session:
            (_LOCK if self.networked else _BEGIN).run(session)
            yield session
            session.flush()

    def _migrate(self) -> None:
        with self.engine.connect() as connection:
            versioned = inspect(connection).has_table("alembic_version")
            version = (
                connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
                if versioned
                else None
            )
        known = sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
        if version == known[-1]:
            return  # without importing Alembic, which is slow
        if version and version not in known:
            raise AskloopError(
                f"This home was written by a newer askloop (format {version}). Upgrade askloop."
            )

        from alembic import command
        from alembic.config import Config

        with self.write() as session:
            config = Config(attributes={"connection": session.connection()})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, "head")


def _engine(address: str | URL) -> Engine:
    create = partial(
        create_engine,
        json_serializer=lambda value: to_json(value).decode(),
        json_deserializer=from_json,
        hide_parameters=True,
        pool_size=10,
        pool_use_lifo=True,  # SQLite drops a connection's page cache when another one writes
        max_overflow=-1,
    )
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = URL.create("")
    if url.get_backend_name() == "sqlite" and url.database:
        engine = create(url)
        event.listen(engine, "connect", _prepare_sqlite)
        return engine
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise AskloopError("database_url must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME.")
    options = {"options": f"{_POSTGRES_OPTIONS} {url.query.get('options', '')}", "connect_timeout": 10}
    return create(url.set(drivername="postgresql+psycopg"), pool_pre_ping=True, connect_args=options)


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `Database.write` begins transactions itself
    for pragma in ("busy_timeout=60000", "journal_mode=WAL", "synchronous=NORMAL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
