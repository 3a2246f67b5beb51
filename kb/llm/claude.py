"""Claude, through the anthropic SDK."""

from typing import Any

import anthropic
import httpx2

from askloop.config.errors import Outage
from askloop.config.settings import Llm
from askloop.kb.llm.base import Completion, LanguageModel, OnText, Prompt, failure

DEFAULT_MODEL = "claude-sonnet-5-6"


class Claude(LanguageModel):
    def __init__(self, settings: Llm) -> None:
        self.name = settings.model or DEFAULT_MODEL
        self._settings = settings
        self._client = anthropic.AsyncAnthropic()
        # Local servers that copy this API silently drop search results, so they get passages as text.
        official = self._client.base_url.host == "api.anthropic.com"
        self._native = official if settings.native_citations is None else settings.native_citations

    async def complete(self, prompt: Prompt, on_text: OnText) -> Completion:
        native = self._native and prompt.cite
        messages: Any = [
            *prompt.earlier_messages(),
            {"role": "user", "content": _blocks(prompt) if native else prompt.as_text()},
        ]
        effort = self._settings.effort
        reply, cited, stop, ended = Completion(""), [], None, False
        try:
            stream = await self._client.messages.create(
                model=prompt.model or self.name,
                max_tokens=self._settings.max_tokens,
                system=prompt.system if native else prompt.system_text(),
                messages=messages,
                output_config={"effort": effort} if effort else anthropic.omit,
                stream=True,
            )
            async with stream:
                async for event in stream:
                    if event.type == "message_start":
                        reply.tokens_in = event.message.usage.input_tokens
                    elif event.type == "content_block_delta" and event.delta.type == "text_delta":
                        reply.text += event.delta.text
                        on_text(reply.text)
                    elif event.type == "content_block_delta" and event.delta.type == "citations_delta":
                        if event.delta.citation.type == "search_result_location":
                            cited.append(f"[{event.delta.citation.search_result_index + 1}]")
                    elif event.type == "content_block_stop" and cited:
                        reply.text += " " + "".join(dict.fromkeys(cited))
                        cited = []
                    elif event.type == "message_delta":
                        stop, reply.tokens_out = event.delta.stop_reason, event.usage.output_tokens
                    ended = ended or event.type == "message_stop"
        except anthropic.APIStatusError as error:  # also raised in mid-stream, with status 200
            raise failure("Anthropic", error.status_code, error.type or str(error.status_code)) from None
        except (anthropic.APIError, httpx2.HTTPError, ValueError) as error:
            raise failure("Anthropic", None, type(error).__name__) from None
        if stop != "end_turn" or not ended:
            raise Outage(f"Claude stopped early ({stop or 'the stream was cut'}).")
        return reply

    async def close(self) -> None:
        await self._client.close()


def _blocks(prompt: Prompt) -> list[dict[str, Any]]:
    before, *after = (
        [{"type": "text", "text": text}] if text.strip() else [] for text in prompt.around_data()
    )
    results = [
        {
            "type": "search_result",
            "source": source,
            "title": source,
            "content": [{"type": "text", "text": text}],
            "citations": {"enabled": True},
        }
        for source, text in prompt.passages
    ]
    return [*before, *results, *(block for blocks in after for block in blocks)]
