"""Keeps blocking work off the event loop."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def threaded(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Make a blocking function awaitable. It runs in a worker thread."""

    @wraps(function)
    async def run(*args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(function, *args, **kwargs)

    return run


def lookup(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """Like `threaded`, for a method that only reads a few rows of `self._db` by index.

    On SQLite it runs in place: such a read waits for no writer, and is over before a thread would wake.
    """
    in_thread = threaded(method)

    @wraps(method)
    async def run(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await in_thread(self, *args, **kwargs) if self._db.networked else method(self, *args, **kwargs)

    return run
