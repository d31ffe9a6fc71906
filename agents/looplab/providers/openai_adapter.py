"""Lets an OpenAI-compatible endpoint stand in for the `anthropic` client, so that no chapter knows the difference."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import openai

from looplab.providers.openai_reply import Translation
from looplab.providers.openai_request import blocks_of, chat_request
from looplab.wire import StreamEvent


class OpenAIAdapter:
    """Offers the one call that the chapters make: `messages.create(**request, stream=True)`."""

    def __init__(self, client: openai.OpenAI) -> None:
        self._client = client

    @property
    def messages(self) -> Self:
        return self

    @contextmanager
    def create(self, *, stream: bool, **request: Any) -> Iterator[Iterator[StreamEvent]]:
        blocks = (block for message in request["messages"] for block in blocks_of(message["content"]))
        used_ids = {block["id"] for block in blocks if block["type"] == "tool_use"}
        body = chat_request(request, self._client.base_url.host)
        # Half of a surrogate pair would fail this and every later request, if the SDK did the encoding.
        content = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        # Not chat.completions.create(), which would walk the whole history through its types.
        with self._client.post(
            "/chat/completions", content=content, cast_to=object, stream=True, stream_cls=openai.Stream[object]
        ) as chunks:
            yield map(StreamEvent, Translation(used_ids).events(_with_anthropic_errors(chunks)))

    def close(self) -> None:
        self._client.close()


def _with_anthropic_errors(chunks: openai.Stream[object]) -> Iterator[object]:
    """Raise a failure in mid-stream in the same way as the other SDK, so that `explained` words both alike."""
    try:
        yield from chunks
    except openai.APIConnectionError as error:
        raise error.__cause__ or error from None
    except openai.APIError as error:
        raise openai.APIStatusError(error.message, response=chunks.response, body=error.body) from error
