"""Reorders the best hits with a cross-encoder, which reads each one beside the question."""

import threading
from typing import Any

from askloop.config.errors import Outage
from askloop.kb.search.searcher import Ranking

RERANKED = 10


class Rerankers:
    def __init__(self, device: str) -> None:
        self._device = device
        self._loaded: dict[str, Any] = {}
        self._busy = threading.Lock()

    def rerank(self, name: str, ranking: Ranking) -> None:
        """Blocks."""
        import torch
        from sentence_transformers import CrossEncoder

        best = ranking.hits[:RERANKED]
        with self._busy:
            if name not in self._loaded:
                try:
                    self._loaded[name] = CrossEncoder(name, device=self._device, max_length=384)
                except (OSError, ValueError) as error:
                    raise Outage(f"Cannot load the reranker {name}: {str(error).splitlines()[0]}") from None
            pairs = [(ranking.query.text, hit.text) for hit in best]
            logits = self._loaded[name].predict(
                pairs, activation_fn=torch.nn.Identity(), show_progress_bar=False
            )
        # Ten of its logits weigh as one unit of score, so codes and feedback keep their say.
        for hit, logit in zip(best, logits.tolist(), strict=True):
            hit.rerank = (logit - float(logits.min())) / 10
            hit.score += hit.rerank
            ranking.evidence[hit.id] += (logit - float(logits.mean())) / 20
        ranking.hits.sort(key=lambda hit: -hit.score)
