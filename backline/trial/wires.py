"""The four model APIs that the CLIs speak, as far as the CLIs need them."""

import itertools
import json
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from backline.trial.script import IDS, Call

Json = dict[str, Any]
INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 70, 30, 7
PROMPT_TOKENS = INPUT_TOKENS + CACHED_TOKENS
LIMIT_SECONDS = 3600


@dataclass(frozen=True)
class Wire:
    prompt: Callable[[Json], str | None]
    """None for a tool's result, and for a CLI's own errands, such as asking for a title."""
    tool_results: Callable[[Json], list[Json]]
    events: Callable[[Json, Iterable[str], Call | None], Iterator[Json | str]]
    limit: Callable[[], tuple[int, Json]]


def _texts(content: str | list[Json] | None) -> list[str]:
    return [content] if isinstance(content, str) else [part["text"] for part in content or [] if "text" in part]


def _new_messages(request: Json) -> list[Json]:
    spoken = [message for message in request["messages"] if message["role"] != "system"]
    return list(itertools.takewhile(lambda message: message["role"] == "user", reversed(spoken)))[::-1]


def _messages_prompt(request: Json) -> str | None:
    texts = [text for message in _new_messages(request) for text in _texts(message["content"])]
    texts = [text for text in texts if not text.startswith(("<system-reminder>", "[Request interrupted"))]
    # Titles are asked for with no tools, and suggestions in a mode of their own.
    return texts[-1] if texts and request.get("tools") and "SUGGESTION MODE" not in texts[-1] else None


def _messages_results(request: Json) -> list[Json]:
    contents = [message["content"] for message in _new_messages(request) if isinstance(message["content"], list)]
    return [part for content in contents for part in content if part["type"] == "tool_result"]


def _messages_events(request: Json, words: Iterable[str], call: Call | None) -> Iterator[Json]:
    usage = {"input_tokens": INPUT_TOKENS, "cache_read_input_tokens": CACHED_TOKENS, "output_tokens": OUTPUT_TOKENS}
    message = {"id": f"msg_{next(IDS)}", "type": "message", "role": "assistant", "model": request["model"]}
    yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    for word in words:
        yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}}
    yield {"type": "content_block_stop", "index": 0}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{next(IDS)}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        yield {"type": "content_block_start", "index": 1, "content_block": block}
        yield {"type": "content_block_delta", "index": 1, "delta": delta}
        yield {"type": "content_block_stop", "index": 1}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage}
    yield {"type": "message_stop"}


def _responses_prompt(request: Json) -> str | None:
    said = [item for item in request["input"] if item.get("role") != "developer"][-1]  # A hook's context may follow.
    titling = "format" in (request.get("text") or {})
    return "".join(_texts(said["content"])) if said.get("role") == "user" and not titling else None


def _responses_events(request: Json, words: Iterable[str], call: Call | None) -> Iterator[Json]:
    response = {"id": f"resp_{next(IDS)}"}
    yield {"type": "response.created", "response": response}
    message, said = {"type": "message", "id": f"msg_{next(IDS)}", "role": "assistant"}, ""
    for word in words:
        if not said:
            yield {"type": "response.output_item.added", "item": {**message, "content": []}}
        yield {"type": "response.output_text.delta", "delta": word}
        said += word
    items: list[Json] = [{**message, "content": [{"type": "output_text", "text": said}]}] if said else []
    if call and call[0] == "exec":
        items.append({"type": "custom_tool_call", "name": "exec", "input": call[1]["script"]})
    elif call:
        items.append({"type": "function_call", "name": call[0], "arguments": json.dumps(call[1])})
    for item in items:
        yield {"type": "response.output_item.done", "item": {"call_id": f"call_{next(IDS)}", **item}}
    usage = {
        "input_tokens": PROMPT_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": PROMPT_TOKENS + OUTPUT_TOKENS,
    }
    yield {"type": "response.completed", "response": {**response, "usage": usage}}


def _gemini_prompt(request: Json) -> str | None:
    # Turns that got no answer are merged into one, and a hook's context follows as a part of its own.
    parts = [part for part in request["contents"][-1]["parts"] if "<hook_context>" not in part.get("text", "")[:20]]
    return parts[-1].get("text") if parts and request.get("tools") else None


def _gemini_events(request: Json, words: Iterable[str], call: Call | None) -> Iterator[Json]:
    for word in words:
        yield {"candidates": [{"content": {"role": "model", "parts": [{"text": word}]}}]}
    parts = [{"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": ""}]
    usage = {
        "promptTokenCount": PROMPT_TOKENS,
        "cachedContentTokenCount": CACHED_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS,
        "totalTokenCount": PROMPT_TOKENS + OUTPUT_TOKENS,
    }
    yield {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": usage,
    }


def _gemini_limit() -> tuple[int, Json]:
    daily = {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": "RequestsPerDay"}]}
    return 429, {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "Quota exceeded", "details": [daily]}


def _chat_prompt(request: Json) -> str | None:
    last = request["messages"][-1]
    if last["role"] != "user" or request["model"] == "errands":
        return None
    # Aider appends its rules for edits.
    return "".join(_texts(last["content"])).partition("\n\n# *SEARCH/REPLACE block* Rules")[0]


def _chat_events(request: Json, words: Iterable[str], call: Call | None) -> Iterator[Json | str]:
    head = {"id": f"chat_{next(IDS)}", "object": "chat.completion.chunk", "created": 1, "model": request["model"]}

    def chunk(delta: Json, finish: str | None = None) -> Json:
        return {**head, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": finish}]}

    for word in words:
        yield chunk({"content": word})
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        yield chunk({"tool_calls": [{"index": 0, "id": f"call_{next(IDS)}", "type": "function", "function": function}]})
    usage = {
        "prompt_tokens": PROMPT_TOKENS,
        "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": PROMPT_TOKENS + OUTPUT_TOKENS,
    }
    yield {**chunk({}, "tool_calls" if call else "stop"), "usage": usage}
    yield "[DONE]"


MESSAGES = Wire(
    _messages_prompt,
    _messages_results,
    _messages_events,
    lambda: (400, {"type": "invalid_request_error", "message": "Your credit balance is too low"}),
)
RESPONSES = Wire(
    _responses_prompt,
    lambda request: [item for item in request["input"][-1:] if "output" in item],
    _responses_events,
    lambda: (429, {"type": "usage_limit_reached", "resets_at": int(time.time()) + LIMIT_SECONDS}),
)
GEMINI = Wire(
    _gemini_prompt,
    lambda request: [part for part in request["contents"][-1]["parts"] if "functionResponse" in part],
    _gemini_events,
    _gemini_limit,
)
# A 429 would be retried for a minute or more first.
CHAT = Wire(
    _chat_prompt,
    lambda request: [message for message in request["messages"][-1:] if message["role"] == "tool"],
    _chat_events,
    lambda: (400, {"type": "invalid_request_error", "message": "You have reached your usage limit. Resets in 1h."}),
)
