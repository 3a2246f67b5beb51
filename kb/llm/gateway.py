"""The one way to the language model: with a cache, a deadline, and a word to the operator on failure."""

import asyncio
import json
import logging
import os
from dataclasses import asdict
from datetime import timedelta

from sqlmodel import col, delete

from askloop.config.errors import Outage
from askloop.config.settings import Llm
from askloop.kb.llm.base import Completion, LanguageModel, OnText, Prompt, Rejected
from askloop.kb.text import clean, digest
from askloop.store.database import Database
from askloop.store.tables import CachedReply, now
from askloop.store.threads import threaded

log = logging.getLogger(__name__)

KEPT = timedelta(days=7)


class Gateway:
    def __init__(self, db: Database, settings: Llm) -> None:
        self._db = db
        self._settings = settings
        self._model: LanguageModel | None = None
        self._loading = asyncio.Lock()
        self.seconds = settings.seconds
        self.service = settings.base_url or ("Anthropic" if os.environ.get("ANTHROPIC_API_KEY") else None)

    async def model(self) -> LanguageModel:
        async with self._loading:
            self._model = self._model or await self._load()
        return self._model

    async def complete(
        self,
        prompt: Prompt,
        deadline: float | None = None,
        scope: object = None,
        on_text: OnText | None = None,
    ) -> tuple[Completion, bool]:
        """The reply, and whether it was cached. Only the same prompt within the same `scope` shares one."""
        model = await self.model()
        key = digest(json.dumps([scope, self.service, model.name, asdict(prompt)]))
        if scope is not None and (text := await self._recall(key)):
            return Completion(text), True
        try:
            async with asyncio.timeout_at(deadline or asyncio.get_running_loop().time() + self.seconds):
                reply = await model.complete(prompt, on_text or (lambda _: None))
        except TimeoutError:
            log.warning("The language model gave no reply within %g s (llm.seconds).", self.seconds)
            raise Outage(f"The language model gave no reply within {self.seconds:g} s.") from None
        except Outage as error:
            log.log(logging.ERROR if isinstance(error, Rejected) else logging.WARNING, "%s", error)
            raise
        reply.text = clean(reply.text).strip()
        if not reply.text:
            raise Outage("The language model gave an empty reply.")
        if scope is not None:
            await self._keep(key, reply.text)
        return reply, False

    async def close(self) -> None:
        if self._model:
            await self._model.close()

    @threaded
    def _load(self) -> LanguageModel:
        """The SDKs take seconds to import."""
        if self._settings.base_url:
            from askloop.kb.llm.compatible import Compatible

            return Compatible(self._settings)
        from askloop.kb.llm.claude import Claude

        return Claude(self._settings)

    @threaded
    def _recall(self, key: str) -> str | None:
        with self._db.read() as session:
            reply = session.get(CachedReply, key)
            return reply.text if reply else None

    @threaded
    def _keep(self, key: str, text: str) -> None:
        with self._db.write() as session:
            session.exec(delete(CachedReply).where(col(CachedReply.at) < now() - KEPT))
            session.merge(CachedReply(key=key, text=text))
