"""The requests that the Messages API answers with a 400."""

import re
from typing import Any

from .history import Json, Turn, blocks_of, turns_of

MAX_MESSAGES = 100_000
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
TOOL_USE_ID = re.compile(r"[a-zA-Z0-9_-]+")
IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
REQUIRED_FIELDS: dict[str, dict[str, type]] = {
    "text": {"text": str},
    "image": {"source": dict},
    "thinking": {"thinking": str, "signature": str},
    "tool_use": {"id": str, "name": str, "input": dict},
    "tool_result": {"tool_use_id": str},
}
OPTIONAL_FIELDS = {
    "text": {"cache_control", "citations"},
    "image": {"cache_control", "transformations"},
    "thinking": set(),
    "tool_use": {"cache_control", "caller", "toolset_name"},
    "tool_result": {"cache_control", "content", "is_error", "status", "toolset_name"},
}
RESULT_BLOCKS = ("text", "image", "document", "search_result", "tool_reference", "browser_state")
ONLY_FROM = {"tool_use": "assistant", "thinking": "assistant", "tool_result": "user"}


class Invalid(Exception):
    """The request breaks a rule of the API."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise Invalid(message)


def require_fields(value: Any, where: str, **fields: type) -> None:
    if not isinstance(value, dict):
        raise Invalid(f"{where or 'body'}: Input should be a valid dictionary")
    for name, kind in fields.items():
        if not isinstance(value.get(name), kind):
            problem = f"Input should be a valid {kind.__name__}" if name in value else "Field required"
            raise Invalid(f"{where}.{name}: {problem}".lstrip("."))


def refuse_extras(value: Json, where: str, allowed: set[str]) -> None:
    if extras := value.keys() - allowed:
        raise Invalid(f"{where}.{min(extras)}: Extra inputs are not permitted")


def check_request(request: Any) -> None:
    require_fields(request, "", model=str, max_tokens=int, messages=list)
    require(request["model"], "model: String should have at least 1 character")
    require(request["max_tokens"] >= 0, "max_tokens: Input should not be negative")
    check_tools(request.get("tools") or [])
    check_content(request.get("system") or [], "system", "system")
    require(all(block["type"] == "text" for block in blocks_of(request.get("system"))), "system: only text is allowed")
    messages = request["messages"]
    require(messages, "messages: at least one message is required")
    require(len(messages) <= MAX_MESSAGES, f"messages: at most {MAX_MESSAGES:,} messages are allowed")
    for index, message in enumerate(messages):
        check_message(message, f"messages.{index}", is_last=index == len(messages) - 1)
    require(messages[0]["role"] == "user", 'messages: first message must use the "user" role')
    check_pairs(turns_of(messages))


def check_tools(tools: Any) -> None:
    require(isinstance(tools, list), "tools: Input should be a valid list")
    names = set()
    for index, tool in enumerate(tools):
        where = f"tools.{index}"
        require_fields(tool, where, name=str)
        require(TOOL_NAME.fullmatch(tool["name"]), f"{where}.name: String should match pattern '^{TOOL_NAME.pattern}$'")
        require(tool["name"] not in names, f"tools: Tool names must be unique: {tool['name']}")
        names.add(tool["name"])
        if tool.get("type") in (None, "custom"):  # the API's own tools have no schema
            require_fields(tool, where, input_schema=dict)
            schema = tool["input_schema"]
            require(schema.get("type") == "object", f"{where}.input_schema.type: Input should be 'object'")
            require(
                not schema.keys() & {"oneOf", "allOf", "anyOf"},
                f"{where}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level",
            )
            require(isinstance(tool.get("description", ""), str), f"{where}.description: Input should be a string")


def check_message(message: Any, where: str, is_last: bool) -> None:
    require_fields(message, where, role=str)
    role = message["role"]
    require(role in ("user", "assistant", "system"), f"{where}.role: Unexpected role {role!r}")
    if role != "system":
        refuse_extras(message, where, {"role", "content"})
    require("content" in message, f"{where}.content: Field required")
    require(
        message["content"] or (is_last and role == "assistant"),
        f"{where}: all messages must have non-empty content except for the optional final assistant message",
    )
    check_content(message["content"], f"{where}.content", role)


def check_content(content: Any, where: str, owner: str) -> None:
    require(isinstance(content, str | list), f"{where}: Input should be a valid string or list")
    for index, block in enumerate(blocks_of(content)):
        check_block(block, f"{where}.{index}", owner)


def check_block(block: Json, where: str, owner: str) -> None:
    require_fields(block, where, type=str)
    kind = block["type"]
    if kind in REQUIRED_FIELDS:
        require_fields(block, where, **REQUIRED_FIELDS[kind])
        refuse_extras(block, where, {"type", *REQUIRED_FIELDS[kind], *OPTIONAL_FIELDS[kind]})
    belongs = kind in RESULT_BLOCKS if owner == "tool_result" else ONLY_FROM.get(kind, owner) == owner
    require(belongs, f"{where}: `{kind}` blocks cannot be in `{owner}` content")
    if kind == "text":
        require(block["text"].strip(), f"{where}: text content blocks must be non-empty and not only whitespace")
    elif kind == "thinking":
        require(block["signature"], f"{where}: Invalid `signature` in `thinking` block")
    elif kind == "image" and block["source"].get("type") == "base64":
        media_type = block["source"].get("media_type")
        require(media_type in IMAGE_TYPES, f"{where}.source.media_type: Input should be one of {IMAGE_TYPES}")
    elif kind == "tool_use":
        require(TOOL_USE_ID.fullmatch(block["id"]), f"{where}.id: String should match '^{TOOL_USE_ID.pattern}$'")
    elif kind == "tool_result":
        content = block.get("content") or ""
        require(content or not block.get("is_error"), f"{where}: content cannot be empty if `is_error` is true")
        if not isinstance(content, str):
            check_content(content, f"{where}.content", "tool_result")


def check_pairs(turns: list[Turn]) -> None:
    """Every call has one result, at the start of the next turn, and every result has its call."""
    seen: set[str] = set()
    waiting: list[str] = []
    for turn in [*turns, Turn("user", turns[-1].index + 1, [])]:
        where = f"messages.{turn.index}"
        answered = [result["tool_use_id"] for result in turn.of_type("tool_result")]
        require(len(set(answered)) == len(answered), f"{where}: each `tool_use` must have a single `tool_result`")
        if unexpected := sorted(set(answered) - set(waiting)):
            raise Invalid(
                f"{where}: unexpected `tool_use_id` found in `tool_result` blocks: {', '.join(unexpected)}. "
                "Each `tool_result` block must have a corresponding `tool_use` block in the previous message."
            )
        leading = {block.get("tool_use_id") for block in turn.blocks[: len(answered)] if block["type"] == "tool_result"}
        if unanswered := [call_id for call_id in waiting if call_id not in leading]:
            raise Invalid(
                f"messages.{turn.index - 1}: `tool_use` ids were found without `tool_result` blocks immediately "
                f"after: {', '.join(unanswered)}. The next message must start with a `tool_result` for each."
            )
        waiting = [call["id"] for call in turn.of_type("tool_use")]
        for call_id in waiting:
            require(call_id not in seen, f"{where}: `tool_use` ids must be unique: {call_id}")
            seen.add(call_id)
