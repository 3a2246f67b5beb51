"""Runs a model through sentence-transformers itself: on a GPU, or when its export failed the check."""

import threading

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from askloop.kb.embed.model import MOST_TOKENS, Model, Vectors


class OriginalModel(Model):
    def __init__(self, name: str, device: str) -> None:
        on_cpu = device == "cpu"
        precision = {"dtype": torch.float32} if on_cpu else {}
        self.model = SentenceTransformer(name, device=device, model_kwargs=precision)
        self.model.max_seq_length = min(self.model.max_seq_length or MOST_TOKENS, MOST_TOKENS)
        self.batch = 8 if on_cpu else 256
        self._busy = threading.Lock()  # encoding reconfigures the tokenizer

    def embed_questions(self, texts: list[str]) -> Vectors:
        with self._busy:
            vectors = self.model.encode_query(texts, normalize_embeddings=True, show_progress_bar=False)
        return np.asarray(vectors, np.float32)

    def embed_passages(self, texts: list[str]) -> Vectors:
        with self._busy:
            vectors = self.model.encode_document(texts, normalize_embeddings=True, show_progress_bar=False)
        return np.asarray(vectors, np.float32)
