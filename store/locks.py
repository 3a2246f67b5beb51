"""Named locks between the processes that share a database. A process that dies lets go of its locks."""

import asyncio
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout
from sqlalchemy import Connection, Engine, text
from sqlalchemy.exc import DBAPIError

log = logging.getLogger(__name__)

CHECK_EVERY = 1.0  # seconds


class Locks(ABC):
    @abstractmethod
    def acquire(self, name: str) -> bool:
        """Without waiting for it. A lock that this process holds is taken, like any other."""

    @abstractmethod
    def release(self, name: str) -> None: ...

    @abstractmethod
    def holds(self, name: str) -> bool: ...

    @abstractmethod
    def close(self) -> None: ...

    @contextmanager
    def blocking(self, name: str) -> Iterator[None]:
        while not self.acquire(name):
            time.sleep(0.05)
        try:
            yield
        finally:
            self.release(name)

    @asynccontextmanager
    async def attempt(self, name: str) -> AsyncIterator[bool]:
        """Yields whether the lock was free."""
        trying = asyncio.ensure_future(asyncio.to_thread(self.acquire, name))
        try:
            yield await asyncio.shield(trying)
        finally:
            if await trying:  # even if cancelled meanwhile
                await asyncio.to_thread(self.release, name)

    @asynccontextmanager
    async def hold(self, name: str) -> AsyncIterator[None]:
        while True:
            async with self.attempt(name) as won:
                if won:
                    yield
                    return
            await asyncio.sleep(0.2)

    async def lead(self, name: str, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run `work` in exactly one process. The others wait here to take over."""
        while True:
            async with self.hold(name):
                task = asyncio.create_task(work())
                try:
                    while not task.done() and await asyncio.to_thread(self.holds, name):
                        await asyncio.wait([task], timeout=CHECK_EVERY)
                    if task.done():
                        return task.result()
                finally:
                    task.cancel()
                    await asyncio.wait([task])
            log.warning("Lost the lock on %s with the database connection. Waiting to take it again.", name)


class FileLocks(Locks):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: dict[str, BaseFileLock] = {}

    def acquire(self, name: str) -> bool:
        lock = FileLock(self._folder / f"{name}.lock", thread_local=False)
        with suppress(Timeout):
            lock.acquire(blocking=False)
            self._held[name] = lock
        return lock.is_locked

    def release(self, name: str) -> None:
        if lock := self._held.pop(name, None):
            lock.release()

    def holds(self, name: str) -> bool:
        return name in self._held

    def close(self) -> None:
        for name in list(self._held):
            self.release(name)


class AdvisoryLocks(Locks):
    """PostgreSQL's. They all live on one connection, and are lost with it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._connection: Connection | None = None
        self._held: set[str] = set()
        self._busy = threading.Lock()

    def acquire(self, name: str) -> bool:
        with self._busy:
            if name in self._held or not self._select("pg_try_advisory_lock(:key)", name):
                return False
            self._held.add(name)
            return True

    def release(self, name: str) -> None:
        with self._busy:
            if name in self._held:
                self._held.remove(name)
                self._select("pg_advisory_unlock(:key)", name)

    def holds(self, name: str) -> bool:
        with self._busy:
            return self._select("true", name) and name in self._held

    def close(self) -> None:
        if self._connection:
            self._connection.invalidate()
        self._connection = None
        self._held.clear()

    def _select(self, expression: str, name: str) -> bool:
        key = int.from_bytes(blake2b(name.encode(), digest_size=8).digest(), signed=True)
        try:
            self._connection = self._connection or self._engine.connect().execution_options(
                isolation_level="AUTOCOMMIT"
            )
            return bool(self._connection.scalar(text(f"SELECT {expression}"), {"key": key}))
        except DBAPIError:
            self.close()
            return False


@contextmanager
def file_lock(path: Path, wait: bool = True) -> Iterator[bool]:
    """For files on this machine. Yields whether the lock was won."""
    lock = FileLock(path, thread_local=False)
    with suppress(Timeout):
        lock.acquire(blocking=wait)
    try:
        yield lock.is_locked
    finally:
        lock.release()
