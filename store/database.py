"""The engine, transactions, and locks between processes."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, event, inspect
from sqlalchemy.exc import ArgumentError, DatabaseError
from sqlmodel import Session, create_engine

from askloop.config.errors import AskloopError

MIGRATIONS = Path(__file__).parent / "migrations"


class Database:
    def __init__(self, folder: Path, url: str | None = None) -> None:
        self._folder = folder
        # SQLite makes a second writer sleep and retry. Within one process, a queue is far quicker.
        self._writer = threading.Lock()
        try:
            self.engine = create_engine(
                url or URL.create("sqlite", database=str(folder / "askloop.db")),
                json_serializer=partial(json.dumps, ensure_ascii=False),
                hide_parameters=True,
                max_overflow=-1,
            )
        except ArgumentError:
            raise AskloopError("database_url is not a database URL, such as sqlite:///askloop.db.") from None
        event.listen(self.engine, "connect", _prepare_sqlite)
        try:
            self._migrate()
        except DatabaseError as error:
            raise AskloopError(f"Cannot open the database {self.engine.url}: {error.orig}.") from None

    def close(self) -> None:
        self.engine.dispose()

    def read(self) -> Session:
        return Session(self.engine)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction. Writers take turns, so what it reads stays true until it commits."""
        with self._writer, Session(self.engine, expire_on_commit=False) as session:
            session.connection().exec_driver_sql("BEGIN IMMEDIATE")
            yield session
            session.commit()

    @contextmanager
    def lock(self, name: str, wait: bool = True) -> Iterator[bool]:
        """Exclude every other user of this database. Yields whether the lock was won."""
        with file_lock(self._folder / f"{name}.lock", wait) as won:
            yield won

    def _migrate(self) -> None:
        known = sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))
        with self.lock("migration"), self.engine.connect() as connection:
            version = _version(connection)
        if version == known[-1]:
            return  # without importing Alembic, which is slow
        if version and version not in known:
            raise AskloopError(
                f"This home was written by a newer askloop (format {version}). Upgrade askloop."
            )

        from alembic import command
        from alembic.config import Config

        with self.lock("migration"), self.write() as session:
            config = Config(attributes={"connection": session.connection()})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, "head")


@contextmanager
def file_lock(path: Path, wait: bool = True) -> Iterator[bool]:
    lock = FileLock(path, thread_local=False)
    with suppress(Timeout):
        lock.acquire(blocking=wait)
    try:
        yield lock.is_locked
    finally:
        lock.release()


def _version(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `Database.write` begins transactions itself
    for pragma in ("busy_timeout=60000", "journal_mode=WAL", "synchronous=NORMAL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
