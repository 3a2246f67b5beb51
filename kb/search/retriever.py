"""One search from end to end: rank, rerank, weigh, and look for a curated answer."""

from dataclasses import dataclass

from askloop.kb.assistants import Assistant, Assistants
from askloop.kb.search.blas import OneThread
from askloop.kb.search.confidence import confidence
from askloop.kb.search.curated import Curated, Match
from askloop.kb.search.hits import Hit
from askloop.kb.search.rerank import Rerankers
from askloop.kb.search.searcher import Ranking, Searcher
from askloop.store.database import Database
from askloop.store.state import Revisions, revisions
from askloop.store.threads import threaded


@dataclass
class Found:
    assistant: Assistant
    state: Revisions
    ranking: Ranking
    hits: list[Hit]
    confidence: float  # in the top hit
    curated: Match | None

    @property
    def aided(self) -> bool:
        """Whether feedback changed which topic came first."""
        hits = self.ranking.hits
        return bool(hits) and max(hits, key=lambda hit: hit.score - hit.feedback).topic != hits[0].topic


class Retriever:
    def __init__(
        self, db: Database, assistants: Assistants, searcher: Searcher, rerankers: Rerankers
    ) -> None:
        self._db = db
        self._assistants = assistants
        self._searcher = searcher
        self._rerankers = rerankers
        self._curated = Curated(db)
        self._one_thread = OneThread()

    @threaded
    def search(self, question: str, assistant: str | int | Assistant, limit: int) -> Ranking:
        return self._rank(question, assistant, limit)[2]

    @threaded
    def find(self, question: str, assistant: str | int | Assistant) -> Found:
        assistant, state, ranking = self._rank(question, assistant, 0)
        sureness = confidence(ranking)
        curated = self._curated.match(
            ranking, sureness >= assistant.options.unsure_below, assistant.id, state
        )
        return Found(assistant, state, ranking, ranking.hits[: assistant.options.passages], sureness, curated)

    def _rank(
        self, question: str, assistant: str | int | Assistant, limit: int
    ) -> tuple[Assistant, Revisions, Ranking]:
        state = revisions(self._db)
        if not isinstance(assistant, Assistant):
            assistant = self._assistants.find(assistant, state.assistants)
        with self._one_thread:
            ranking = self._searcher.rank(question, assistant, state, max(limit, assistant.options.passages))
        if assistant.options.reranker and len(ranking.hits) > 1 and not ranking.taught.pinned:
            self._rerankers.rerank(assistant.options.reranker, ranking)
        return assistant, state, ranking
