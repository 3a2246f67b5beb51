"""Keeps NumPy on one thread during a search.

A search's matrices are small. Waking BLAS's threads for them, which then spin beside the model's, doubles
its time. The limit is the whole process's, so it is lifted again when the last search ends.
"""

import threading
from typing import Any

from threadpoolctl import ThreadpoolController


class OneThread:
    def __init__(self) -> None:
        self._blas = ThreadpoolController().select(user_api="blas")
        self._lock = threading.Lock()
        self._inside = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            self._limit = self._limit if self._inside else self._blas.limit(limits=1)
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.restore_original_limits()
