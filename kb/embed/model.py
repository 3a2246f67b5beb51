"""What the rest of askloop needs from an embedding model."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
Cosine = TypeVar("Cosine", float, Vectors)

MOST_TOKENS = 512

_CAPITALS = re.compile(r"(?=.*[A-Z]{4})[^a-z_]+")

# Unrelated to each other. They check an export, and show what "unrelated" scores with a model.
PROBES = (
    "How do I change the delivery address of an order?",
    "The pump stops after ten minutes and shows error E-204.",
    "Which birds migrate across the Sahara in autumn?",
    "Employees may carry five days of leave into the next year.",
    "Simmer the lentils until soft, then add salt and lemon.",
    "Run git rebase --continue after resolving each conflict.",
    "打印机卡纸了应该怎么处理？",
    "长江是亚洲最长的河流，流经十一个省级行政区。",
)


class Model(ABC):
    """Its methods block, and may be called from several threads."""

    name = ""  # stored with its vectors
    batch = 32  # passages to embed between two commits

    def questions(self, texts: Sequence[str]) -> Vectors:
        return self.embed_questions([_sentence_case(text) for text in texts])

    def passages(self, texts: Sequence[str]) -> Vectors:
        return self.embed_passages([_sentence_case(text) for text in texts])

    @abstractmethod
    def embed_questions(self, texts: list[str]) -> Vectors:
        """Someone is waiting for these."""

    @abstractmethod
    def embed_passages(self, texts: list[str]) -> Vectors:
        """These are embedded for throughput."""

    @cached_property
    def centre(self) -> Vectors:
        """What all of this model's vectors have in common."""
        return np.asarray(self.questions(PROBES).mean(axis=0))

    @cached_property
    def floor(self) -> float:
        """The mean cosine of unrelated texts: near 0 for some models, 0.7 for others."""
        count = len(PROBES)
        return (float(self.centre @ self.centre) * count - 1) / (count - 1)

    def closeness(self, cosine: Cosine) -> Cosine:
        """A cosine on a scale that all models share: 0 is unrelated, 1 is the same."""
        return (cosine - self.floor) / (1 - self.floor)


def unit(vectors: Vectors) -> Vectors:
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]
    return np.asarray(vectors / np.maximum(lengths, 1e-9))


def _sentence_case(text: str) -> str:
    """Tokenizers shred words in CAPITALS, which headings and askers are fond of."""
    text = "\n".join(line.capitalize() if _CAPITALS.fullmatch(line) else line for line in text.split("\n"))
    return text[:1].upper() + text[1:]
