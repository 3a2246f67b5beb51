"""Reads files in a child process, so that a reader which crashes or hangs costs only that file.

Not `multiprocessing`: that imports the caller's main script again.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from askloop.config.settings import Limits
from askloop.kb.read.blocks import Unreadable
from askloop.kb.read.formats import Reading, check, read


class Worker:
    """For one thread at a time, but any thread may `kill` it."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._process: subprocess.Popen[bytes] | None = None

    def read(self, path: Path) -> Reading:
        check(path, self._limits)
        process = self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert process.stdin and process.stdout
        seconds, started = self._limits.read_seconds, time.monotonic()
        watchdog = threading.Timer(seconds, self.kill)
        watchdog.start()
        try:
            pickle.dump((path, self._limits), process.stdin)
            process.stdin.flush()
            result: Reading | str = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.close()
            late = time.monotonic() - started >= seconds
            result = f"not read within {seconds:g} s (limits.read_seconds)" if late else "its reader crashed"
        finally:
            watchdog.cancel()
        if isinstance(result, str):
            raise Unreadable(result)
        return result

    def kill(self) -> None:
        if process := self._process:
            process.kill()

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()


def serve() -> None:
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not mix with the results
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        path, limits = pickle.load(sys.stdin.buffer)
        result: Reading | str
        try:
            result = read(path, limits)
        except Unreadable as error:
            result = str(error)
        except Exception as error:
            result = f"corrupt or malformed ({type(error).__name__}: {str(error)[:200]})"
        pickle.dump(result, results)
        results.flush()


if __name__ == "__main__":
    serve()
