"""Elicitation: a server's question, put to the user one field at a time."""

import json
import queue
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

import anyio
from mcp import types

from looplab.errors import ToolError
from looplab.schema import check_arguments
from looplab.session import ANSWERS, Session
from looplab.wire import Json
from looplab.workers import TICK

TRIES = 3


class Questions:
    """Hands a server's questions from the SDK's thread to one that waits for that server, where Ctrl-C can end them."""

    def __init__(self, session: Session, server: str) -> None:
        self._session, self._server = session, server
        self._pending: queue.SimpleQueue[tuple[Json, Future[Json]]] = queue.SimpleQueue()
        self.with_user: list[None] = []  # One item for each wait; unlike a counter, safe on any thread.

    async def receive(self, context: object, question: types.ElicitRequestParams) -> types.ElicitResult:
        answer: Future[Json] = Future()
        self._pending.put((question.model_dump(mode="json", by_alias=True, exclude_none=True), answer))
        try:
            while not answer.done():
                await anyio.sleep(TICK)
            return types.ElicitResult.model_validate(answer.result())
        finally:
            answer.cancel()

    def ask_next(self) -> None:
        try:
            question, answer = self._pending.get_nowait()
        except queue.Empty:
            return
        if not answer.set_running_or_notify_cancel():  # The server has withdrawn it.
            return
        result = {"action": "cancel"}
        try:
            with self.waiting_for_user():
                result = answer_question(self._session, self._server, question)
        finally:
            answer.set_result(result)

    @contextmanager
    def waiting_for_user(self) -> Iterator[None]:
        """The time that a person takes doesn't count against the server."""
        self.with_user.append(None)
        try:
            yield
        finally:
            self.with_user.pop()


def answer_question(session: Session, server: str, question: Json) -> Json:
    """The result for an elicitation/create request."""
    place = f"\n  To answer, open this page yourself: {question['url']}" if "url" in question else ""
    try:
        session.confirm(f"MCP server {server} asks: {question['message']}{place}\n  Will you answer?")
    except ToolError:
        return {"action": "decline"}
    if place:
        return {"action": "accept"}
    form, content = question["requestedSchema"], {}
    for name, field in form.get("properties", {}).items():
        required = name in form.get("required", [])
        if (value := _ask_field(session, name, field, required)) is not None:
            content[name] = value
        elif required:
            session.emit("note", text=f"{server} got no answer, as {name} was not given.")
            return {"action": "cancel"}
    return {"action": "accept", "content": content}


def _ask_field(session: Session, name: str, field: Json, required: bool) -> Any:
    for _ in range(TRIES):
        typed = session.ask_user(_label(name, field, required)).strip() if session.ask_user else ""
        if not typed:
            return field.get("default")
        with suppress(ValueError, ToolError):
            value = _parse(typed, field.get("type"))
            check_arguments(name, field, value)
            return value
        session.emit("note", text=f"That does not fit {json.dumps(field, ensure_ascii=False)}")
    return None


def _label(name: str, field: Json, required: bool) -> str:
    item = field.get("items", field)
    choices = item.get("enum") or [choice.get("const") for choice in item.get("oneOf") or item.get("anyOf") or []]
    hints = [
        field.get("description"),
        " | ".join(map(str, choices)),
        {"boolean": "yes or no", "array": "separate with commas"}.get(field.get("type", "")),
    ]
    if "default" in field:
        hints.append(f"default {field['default']}")
    elif not required:
        hints.append("optional")
    title, hint = field.get("title") or name, "; ".join(filter(None, hints))
    return f"{title} ({hint}): " if hint else f"{title}: "


def _parse(typed: str, kind: str | None) -> Any:
    match kind:
        case "integer":
            return int(typed)
        case "number":
            return float(typed)
        case "boolean" if ANSWERS.get(typed.lower()) == "yes" or typed.lower() == "true":
            return True
        case "boolean" if typed.lower() in ("n", "no", "false", "否"):
            return False
        case "array":
            return [item.strip() for item in typed.replace("，", ",").split(",")]
    return typed
