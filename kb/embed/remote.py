"""Embeddings from an OpenAI-compatible endpoint."""

import numpy as np
import openai

from askloop.config.errors import Outage
from askloop.config.settings import Embedding, revealed
from askloop.kb.embed.model import Model, Vectors, unit

LONGEST = 4000  # characters. Endpoints refuse a text that is too long, rather than cut it.


class RemoteModel(Model):
    def __init__(self, name: str, url: str, settings: Embedding) -> None:
        self._model = name
        # The key belongs to the endpoint in the settings, which may no longer be this one.
        key = settings.api_key if url == settings.base_url else None
        self._client = openai.OpenAI(base_url=url, api_key=revealed(key) or "none", max_retries=1)

    def embed_questions(self, texts: list[str]) -> Vectors:
        return self._embed(texts, seconds=10)

    def embed_passages(self, texts: list[str]) -> Vectors:
        return self._embed(texts, seconds=120)

    def _embed(self, texts: list[str], seconds: float) -> Vectors:
        texts = [text[:LONGEST] for text in texts]
        try:
            reply = self._client.embeddings.create(
                model=self._model, input=texts, encoding_format="float", timeout=seconds
            )
        except openai.APIError as error:
            cause = getattr(error, "status_code", type(error).__name__)
            raise Outage(
                f"The embedding endpoint failed ({cause}). Check embedding.base_url and api_key."
            ) from None
        return unit(
            np.array([item.embedding for item in sorted(reply.data, key=lambda item: item.index)], np.float32)
        )
