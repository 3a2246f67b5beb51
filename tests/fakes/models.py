import asyncio
import json
from dataclasses import dataclass

from aiohttp import web

from tests.fakes.base import Loopback

KEY = "sk-test-key-for-loopback"


@dataclass
class Script:
    """What the model does with one request."""

    text: str = ""
    cites: tuple = ()  # indexes of search results
    then: str = "finish"  # or: cut, drop, error, refusal, length, hang
    status: int = 200
    pause: float = 0  # between words


class Models(Loopback):
    """Anthropic's Messages API, and OpenAI's chat completions and embeddings."""

    def __init__(self):
        self.scripts, self.requests, self.cancelled = [], [], 0
        self.embed, self.embedded = None, []

    def will(self, *scripts):
        self.scripts += [Script(script) if isinstance(script, str) else script for script in scripts]

    def prompt(self, number=-1):
        return json.dumps(self.requests[number], ensure_ascii=False)

    def routes(self):
        paths = {
            "messages": self._messages,
            "chat/completions": self._completions,
            "embeddings": self._embeddings,
        }
        return [web.post(f"/v1/{path}", handler) for path, handler in paths.items()]

    async def _messages(self, request):
        body = await request.json()
        blocks = [
            b for m in body["messages"] for b in (m["content"] if isinstance(m["content"], list) else [])
        ]
        valid = (
            not {"temperature", "top_p", "top_k"} & body.keys()
            and body["model"].startswith("claude-")
            and [m["role"] for m in body["messages"]]
            == ["user", "assistant"] * (len(body["messages"]) // 2) + ["user"]
            and all(block["text"].strip() for block in blocks if block["type"] == "text")
        )
        return await self._reply(request, body, valid, self._events)

    async def _completions(self, request):
        body = await request.json()
        valid = all(isinstance(message["content"], str) for message in body["messages"])
        return await self._reply(request, body, valid, self._chunks)

    async def _embeddings(self, request):
        texts = (await request.json())["input"]
        if not self.embed:
            return web.json_response(
                {"error": {"message": "down"}}, status=503, headers={"x-should-retry": "false"}
            )
        self.embedded += texts
        data = [
            {"index": i, "embedding": (3 * vector).tolist()} for i, vector in enumerate(self.embed(texts))
        ]
        return web.json_response({"data": data[::-1]})

    async def _reply(self, request, body, valid, frames):
        authorised = request.headers.get("Authorization") == f"Bearer {KEY}"
        self.requests.append(body)
        script = self.scripts.pop(0) if authorised and valid else Script(status=400 if authorised else 401)
        if script.status != 200:
            error = {"type": "error", "error": {"type": "api_error", "message": f"No good: {KEY}"}}
            return web.json_response(error, status=script.status, headers={"x-should-retry": "false"})
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        try:
            for frame in frames(script):
                name = f"event: {frame['type']}\n" if "type" in frame else ""
                await response.write(f"{name}data: {json.dumps(frame)}\n\n".encode())
                await asyncio.sleep(script.pause)
            await asyncio.sleep(60 * (script.then == "hang"))
        except (asyncio.CancelledError, ConnectionError):
            self.cancelled += 1
            raise
        if script.then == "drop":
            request.transport.abort()
        return response

    def _events(self, script):
        def block(index, start, deltas):
            yield {"type": "content_block_start", "index": index, "content_block": start}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}

        usage = {"input_tokens": 100, "output_tokens": 1}
        yield {
            "type": "message_start",
            "message": {"id": "m", "type": "message", "content": [], "usage": usage},
        }
        yield from block(
            0, {"type": "thinking", "thinking": ""}, [{"type": "thinking_delta", "thinking": "Hmm."}]
        )
        citations = [{"type": "search_result_location", "search_result_index": i} for i in script.cites]
        deltas = [{"type": "citations_delta", "citation": citation} for citation in citations]
        yield from block(
            1,
            {"type": "text", "text": ""},
            deltas + [{"type": "text_delta", "text": w} for w in _words(script)],
        )
        if script.then == "error":
            yield {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
        if stop := {"finish": "end_turn", "refusal": "refusal", "length": "max_tokens"}.get(script.then):
            yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 20}}
            yield {"type": "message_stop"}

    def _chunks(self, script):
        yield from ({"choices": [{"index": 0, "delta": {"content": word}}]} for word in _words(script))
        if script.then == "error":
            yield {"error": {"message": "Overloaded"}}
        if stop := {"finish": "stop", "refusal": "content_filter", "length": "length"}.get(script.then):
            yield {"choices": [{"index": 0, "delta": {}, "finish_reason": stop}]}
            yield {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 20}}


def _words(script):
    return [script.text[start : start + 4] for start in range(0, len(script.text), 4)]
