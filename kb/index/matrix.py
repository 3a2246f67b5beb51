"""Unit vectors in memory, by id, with nearest-neighbour search.

A small matrix is scanned whole. A large one is first narrowed down by each vector's signs, one bit a
dimension, which is 32 times less memory to read. Unlike a graph, that takes no time to build or alter.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from askloop.kb.embed.model import Vectors

SCANNED_WHOLE = 6000
SHORTLIST = 2000


class Matrix:
    """Not thread-safe."""

    def __init__(self) -> None:
        self._ids: list[int] = []
        self._rows: dict[int, int] = {}
        self._vectors: Vectors = np.empty((0, 0), np.float32)
        self._signs: NDArray[np.uint64] = np.empty((0, 0), np.uint64)  # a column for each vector
        self._centre: Vectors = np.empty(0, np.float32)

    def __len__(self) -> int:
        return len(self._ids)

    def __contains__(self, id: int) -> bool:
        return id in self._rows

    def get(self, ids: Iterable[int]) -> Vectors:
        return self._vectors.take([self._rows[id] for id in ids], axis=0)

    def add(self, ids: Sequence[int], vectors: Vectors) -> None:
        start, end = len(self), len(self) + len(ids)
        self._rows.update(zip(ids, range(start, end), strict=True))
        self._ids += ids
        if end <= len(self._vectors):
            self._vectors[start:end] = vectors
        else:
            grown = np.empty((2 * end, vectors.shape[1]), np.float32)  # spare rows take no memory until used
            if start:
                grown[:start] = self._vectors[:start]
            grown[start:end] = vectors
            self._vectors, self._centre = grown, grown[:end].mean(axis=0)
            self._signs = np.empty((-(-grown.shape[1] // 64), len(grown)), np.uint64)
            start = 0
        self._signs[:, start:end] = self._sign(self._vectors[start:end]).T

    def remove(self, ids: Iterable[int]) -> None:
        for id in ids:
            if (row := self._rows.pop(id, None)) is not None and (last := self._ids.pop()) != id:
                self._vectors[row] = self._vectors[len(self)]
                self._signs[:, row] = self._signs[:, len(self)]
                self._ids[row], self._rows[last] = last, row

    def nearest(self, vector: Vectors, limit: int) -> list[int]:
        """Nearest first."""
        if not self._ids:
            return []
        if len(self) <= max(SCANNED_WHOLE, 4 * limit):
            rows = _smallest(-np.vecdot(self._vectors[: len(self)], vector), limit)
        else:
            shortlist = self._shortlist(vector, max(SHORTLIST, 4 * limit))
            rows = shortlist[_smallest(-np.vecdot(self._vectors.take(shortlist, axis=0), vector), limit)]
        return [self._ids[row] for row in rows.tolist()]

    def _shortlist(self, vector: Vectors, size: int) -> NDArray[np.intp]:
        differing = np.zeros(len(self), np.uint16)
        for word, words in zip(self._sign(vector[None])[0], self._signs, strict=True):
            differing += np.bitwise_count(words[: len(self)] ^ word)
        rows = np.flatnonzero(differing <= np.partition(differing, size)[size])
        return rows[_smallest(differing[rows], 2 * size)] if len(rows) > 2 * size else rows

    def _sign(self, vectors: Vectors) -> NDArray[np.uint64]:
        bits = np.packbits(vectors > self._centre, axis=1)
        padded = np.zeros((len(bits), 8 * len(self._signs)), np.uint8)
        padded[:, : bits.shape[1]] = bits
        return padded.view(np.uint64)


def _smallest(values: Vectors | NDArray[np.uint16], limit: int) -> NDArray[np.intp]:
    rows = np.argpartition(values, min(limit, len(values) - 1))[:limit]
    return rows[np.argsort(values[rows], kind="stable")]
