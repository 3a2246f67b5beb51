"""Any OpenAI-compatible endpoint, such as DeepSeek, Ollama or vLLM."""

import re
from typing import Any

import httpx2
import openai

from askloop.config.errors import Outage
from askloop.config.settings import Llm, revealed
from askloop.kb.llm.base import Completion, LanguageModel, OnText, Prompt, failure

_THOUGHTS = re.compile(r"(?s)\A\s*<think>.*?(?:</think>\s*|\Z)")  # some servers leave them in the text


class Compatible(LanguageModel):
    def __init__(self, settings: Llm) -> None:
        assert settings.model
        self.name = settings.model
        self._max_tokens = settings.max_tokens
        # Always a key, or the SDK would send OPENAI_API_KEY to whichever endpoint this is.
        key = revealed(settings.api_key) or "none"
        self._client = openai.AsyncOpenAI(base_url=settings.base_url, api_key=key)

    async def complete(self, prompt: Prompt, on_text: OnText) -> Completion:
        messages: Any = [
            {"role": "system", "content": prompt.system_text()},
            *prompt.earlier_messages(),
            {"role": "user", "content": prompt.as_text()},
        ]
        official = self._client.base_url.host == "api.openai.com"  # which renamed the limit
        reply, text, stop = Completion(""), "", None
        try:
            stream = await self._client.chat.completions.create(
                model=prompt.model or self.name,
                messages=messages,
                max_tokens=openai.omit if official else self._max_tokens,
                max_completion_tokens=self._max_tokens if official else openai.omit,
                stream=True,
                stream_options={"include_usage": True},
            )
            async with stream:
                async for chunk in stream:
                    if chunk.usage:
                        reply.tokens_in, reply.tokens_out = (
                            chunk.usage.prompt_tokens,
                            chunk.usage.completion_tokens,
                        )
                    for choice in chunk.choices or ():
                        stop = choice.finish_reason or stop
                        if choice.delta and choice.delta.content:
                            text += choice.delta.content
                            reply.text = _THOUGHTS.sub("", text)
                            on_text(reply.text)
        except (openai.APIError, httpx2.HTTPError, ValueError) as error:
            raise failure("llm.base_url", getattr(error, "status_code", None), type(error).__name__) from None
        if stop != "stop":
            raise Outage(f"The model stopped early ({stop or 'the stream was cut'}).")
        return reply

    async def close(self) -> None:
        await self._client.close()
