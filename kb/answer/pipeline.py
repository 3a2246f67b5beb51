"""From a question to its answer: resolve, retrieve, judge, and then generate, quote or decline."""

import asyncio
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from askloop.config.errors import Outage
from askloop.config.language import say
from askloop.kb.answer import followup
from askloop.kb.answer.citations import check_citations, source_lines
from askloop.kb.answer.quote import quote
from askloop.kb.answer.smalltalk import smalltalk
from askloop.kb.assistants import Assistant
from askloop.kb.llm.base import PROMPTS, OnText, Prompt
from askloop.kb.llm.gateway import Gateway
from askloop.kb.search.confidence import misses_a_code
from askloop.kb.search.hits import Hit
from askloop.kb.search.retriever import Found, Retriever
from askloop.kb.text import shorten

MOST_REWRITES = 2
NO_ANSWER = "NO_ANSWER"
ANSWERED = ("answered", "curated", "warning")


@dataclass
class Draft:
    """An answer that is not stored yet."""

    question: str
    resolved: str
    language: str
    assistant_id: int
    text: str = ""  # as the asker sees it
    body: str = ""  # without sources or notes
    outcome: str = "empty"
    confidence: float = 0
    found: Found | None = None
    curated_in: int | None = None
    outage: str = ""  # why the language model could not be used
    steps: list[dict[str, Any]] = field(default_factory=list)
    tokens_in: int = 0
    tokens_out: int = 0
    seconds: float = 0

    @property
    def answered(self) -> bool:
        return self.outcome in ANSWERED

    @property
    def sources(self) -> list[Hit]:
        return self.found.hits if self.found else []


@dataclass
class Question:
    text: str
    assistant: Assistant
    language: str = "en"
    history: Sequence[tuple[str, str]] = ()  # this user's own questions and answers, oldest first
    on_text: OnText | None = None
    cached: bool = True
    # For chatter that nobody addressed to the bot: not worth a model call unless search is confident.
    only_if_confident: bool = False


class Pipeline:
    def __init__(self, retriever: Retriever, llm: Gateway) -> None:
        self._retriever = retriever
        self._llm = llm

    async def answer(self, question: Question) -> Draft:
        started = time.perf_counter()
        run = _Run(question, self._retriever, self._llm)
        await run.answer()
        run.draft.seconds = time.perf_counter() - started
        return run.draft


class _Run:
    def __init__(self, question: Question, retriever: Retriever, llm: Gateway) -> None:
        self._question = question
        self._options = question.assistant.options
        self._retriever = retriever
        self._llm = llm
        self._deadline: float | None = None
        self._scope: object = None
        self.draft = Draft(question.text, question.text, question.language, question.assistant.id)

    async def answer(self) -> None:
        draft, options = self.draft, self._options
        if kind := smalltalk(draft.question):
            draft.outcome = "smalltalk"
            draft.text = draft.body = (kind == "greeting" and options.greeting) or self._say(kind)
            return
        found = draft.found = await self._resolve_and_retrieve()
        draft.confidence = found.confidence
        if match := found.curated:
            draft.confidence, draft.curated_in = 0.95 if match.sure else 0.55, match.fix.case_id
            self._give(match.fix.answer or "", "curated" if match.sure else "warning")
            return
        if self._question.only_if_confident and found.confidence < options.unsure_below:
            draft.outcome = "failure"
            return

        relevant = bool(found.hits) and found.confidence >= options.decline_below
        if found.hits and found.confidence < options.unsure_below and (verdict := await self._judge(found)):
            found, relevant = verdict
            draft.found = found
            # A passage that a model has read and accepted is no longer in doubt.
            draft.confidence = (
                max(found.confidence, options.unsure_below) if relevant else min(found.confidence, 0.3)
            )
        if not (relevant and await self._generate(found)):
            await self._decline(found)

    async def _resolve_and_retrieve(self) -> Found:
        text, history = self._question.text, self._question.history
        found = await self._retrieve(text)
        leans = followup.leans_on_history(text)
        if not history or (found.curated and found.curated.sure):
            return found
        if not leans and (
            found.curated
            or found.confidence >= self._options.unsure_below
            or self._question.only_if_confident
        ):
            return found
        transcript = "".join(f"User: {asked}\nAssistant: {shorten(told, 300)}\n" for asked, told in history)
        reply = await self._call("resolve", Prompt(PROMPTS["resolve"], f"{transcript}User: {text}"))
        resolved = shorten(reply, 500) if reply else followup.resolve(text, history[-1][0])
        self.draft.resolved = resolved
        return found if resolved == text else await self._retrieve(resolved)

    async def _retrieve(self, text: str) -> Found:
        started = time.perf_counter()
        found = await self._retriever.find(text, self._question.assistant)
        state = found.state
        if self._question.cached:
            self._scope = found.assistant.id, state.passages, state.fixes, state.bad_votes, state.assistants
        parts = ("score", "vector", "keyword", "feedback", "rerank")
        passages = [
            {
                "id": hit.id,
                "source": hit.citation("en"),
                **{part: round(getattr(hit, part), 3) for part in parts},
            }
            for hit in found.hits
        ]
        details = {"confidence": round(found.confidence, 3), "lessons": found.ranking.taught.lessons}
        self._record("retrieve", started, query=text, passages=passages, **details)
        return found

    async def _judge(self, first: Found) -> tuple[Found, bool] | None:
        """The passages to go on with, and whether they answer. None if there is no model's verdict."""
        found, tried = first, [self.draft.resolved]
        while True:
            asked = self.draft.resolved + "".join(f"\nAlready searched: {query}" for query in tried[1:])
            reply = await self._call(
                "judge", Prompt(PROMPTS["judge"], asked, self._passages(found), PROMPTS["template"])
            )
            verdict = re.match(r"(?i)\W*(?:(YES)\b|SEARCH\W+(.+)|NO\b)", reply or "")
            if not verdict:
                return None if found is first else (first, False)
            if verdict[1]:
                return (first, False) if misses_a_code(first.ranking.query, found.hits) else (found, True)
            query = shorten(verdict[2] or tried[0], 300)
            if len(tried) > MOST_REWRITES or query in tried:
                return first, False
            tried.append(query)
            found = await self._retrieve(query)
            if not found.hits:
                return first, False

    async def _generate(self, found: Found) -> bool:
        """False if the model finds no answer in the passages."""
        options, language = self._options, self.draft.language
        passages = self._passages(found)
        system = f"{options.system_prompt}\n\n{PROMPTS['rules']}".strip()
        prompt = Prompt(
            system, self.draft.resolved, passages, options.template, list(self._question.history), True
        )
        reply = await self._call("generate", prompt, self._stream)
        if reply and NO_ANSWER in reply:
            self.draft.confidence = min(self.draft.confidence, 0.3)
            return False
        body, numbers = check_citations(reply, found.hits[: len(passages)]) if reply else ("", [])
        if not body.strip():
            body, numbers = quote(found.hits[0], found.ranking.query), []
        for number in numbers or [1]:
            found.hits[number - 1].cited = True
        unsure = self.draft.confidence < options.unsure_below
        self._give(body, "warning" if unsure else "answered", source_lines(found.hits, numbers, language))
        return True

    async def _decline(self, found: Found) -> None:
        draft, options = self.draft, self._options
        draft.outcome = "failure" if found.hits else "empty"
        if options.no_source == "model" and not self._question.only_if_confident:
            system = f"{options.system_prompt}\n\n{PROMPTS['general']}".strip()
            if reply := await self._call(
                "general", Prompt(system, draft.resolved, history=list(self._question.history))
            ):
                draft.body, draft.text = reply, f"{self._say('general')}\n\n{reply}"
                return
        draft.text = draft.body = options.no_source_message or self._say("unknown")
        if found.hits and not options.no_source_message:
            nearest = list(dict.fromkeys(f"- {hit.citation(draft.language)}" for hit in found.hits))[:3]
            draft.text = "\n".join([draft.body, self._say("nearest"), *nearest])

    def _give(self, body: str, outcome: str, sources: str = "") -> None:
        note = self._say("unsure") if outcome == "warning" else ""
        self.draft.body, self.draft.outcome = body, outcome
        self.draft.text = "\n\n".join(filter(None, [note, body, sources]))

    def _passages(self, found: Found) -> list[tuple[str, str]]:
        passages: list[tuple[str, str]] = []
        left = self._options.context_characters
        for hit in found.hits:
            if passages and len(hit.body) > left:
                break
            passages.append((hit.citation("en"), hit.body[:left]))  # the citation has the heading
            left -= len(hit.body)
        return passages

    async def _call(self, step: str, prompt: Prompt, on_text: OnText | None = None) -> str | None:
        """None if there is no language model, or it has failed on this question."""
        if not self._llm.service or self.draft.outage:
            return None
        await self._llm.model()
        self._deadline = self._deadline or asyncio.get_running_loop().time() + self._llm.seconds
        prompt.model = self._options.model
        started = time.perf_counter()
        details = {"system": prompt.system, "history": prompt.history, "prompt": prompt.as_text()}
        try:
            reply, cached = await self._llm.complete(prompt, self._deadline, self._scope, on_text)
        except Outage as error:
            self.draft.outage = str(error)
            self._record(step, started, **details, error=str(error))
            return None
        self.draft.tokens_in += reply.tokens_in
        self.draft.tokens_out += reply.tokens_out
        tokens = {"tokens_in": reply.tokens_in, "tokens_out": reply.tokens_out}
        self._record(step, started, **details, reply=reply.text, cached=cached, **tokens)
        return reply.text

    def _stream(self, text: str) -> None:
        if self._question.on_text and not NO_ANSWER.startswith(text.strip()[: len(NO_ANSWER)]):
            settled = re.sub(r" ?(?:\[[\d, ]*)?$", "", text.lstrip())  # a citation may be half written
            note = f"{self._say('unsure')}\n\n" * (self.draft.confidence < self._options.unsure_below)
            self._question.on_text(note + check_citations(settled, self.draft.sources)[0].rstrip())

    def _record(self, step: str, started: float, **details: object) -> None:
        self.draft.steps.append(
            {"step": step, "ms": round(1000 * (time.perf_counter() - started), 1), **details}
        )

    def _say(self, key: str) -> str:
        return say(self.draft.language, key)
