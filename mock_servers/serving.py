"""Run an SDK server from the command line: over stdio, or over HTTP on this machine alone.

`server.run()` is enough for a real client. `serve(server)` adds the flags, and answers JSON that is piped in by hand.
"""

import argparse
import atexit
import gc
import os
import secrets
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, BinaryIO

import anyio
import pydantic_core
import uvicorn
from mcp import types
from mcp.server import MCPServer
from mcp.shared.message import SessionMessage
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

GRACE_SECONDS = 30  # how long unfinished requests may keep the server alive once its input has ended
STAND_IN_HANDSHAKE = types.JSONRPCRequest(
    jsonrpc="2.0",
    id="stand-in-handshake",
    method="initialize",
    params={"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "pipe", "version": "1"}},
)


def serve(server: MCPServer[Any]) -> None:
    parser = argparse.ArgumentParser(description=f"The {server.name} MCP server.")
    parser.add_argument("--transport", choices=["stdio", "http", "sse"], default="stdio", help="default: stdio")
    parser.add_argument("--port", type=int, help="the port on 127.0.0.1 (default, or 0: a free one)")
    parser.add_argument("--token", help="refuse HTTP requests that lack this bearer token")
    options = parser.parse_args()
    if options.transport == "stdio" and (options.port is not None or options.token is not None):
        parser.error("--port and --token need --transport http or --transport sse")
    if options.token == "":
        parser.error("--token is empty: give a token, or leave the option out")

    atexit.register(gc.freeze)  # or Python spends 0.3 s at exit collecting the SDK's classes
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends the server at once, even while it waits for a line
    sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    if options.transport == "stdio":
        pipe = Pipe(sys.stdin.buffer, sys.stdout.buffer)
        with redirect_stdout(sys.stderr):  # a stray print() must not land among the protocol
            anyio.run(pipe.serve, server)
        return

    try:
        listener = socket.create_server(("127.0.0.1", options.port or 0))
    except (OSError, OverflowError) as error:
        parser.error(f"cannot listen on port {options.port} ({error}): leave out --port to get a free one")
    app, path = (server.sse_app(), "/sse") if options.transport == "sse" else (server.streamable_http_app(), "/mcp")
    guarded = require_token(app, options.token) if options.token else app
    print(f"http://127.0.0.1:{listener.getsockname()[1]}{path}", flush=True)
    WebServer(uvicorn.Config(guarded, log_config=None)).run([listener])


class WebServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave Ctrl-C alone: with an SSE stream open, uvicorn's gentle shutdown ends in a traceback."""
        yield


def require_token(app: ASGIApp, token: str) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(given.encode(), token.encode()):
                reason = {"error": "invalid_token", "error_description": "Send the header Authorization: Bearer TOKEN"}
                return await JSONResponse(reason, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        await app(scope, receive, send)

    return guarded


class Pipe:
    """The stdio transport, made patient enough for `cat requests.jsonl | python server.py`.

    The SDK's own drops unfinished requests when the input ends, refuses requests that come without a handshake,
    and leaves a line that is not JSON unanswered.
    """

    def __init__(self, stdin: BinaryIO, stdout: BinaryIO) -> None:
        self.stdin, self.stdout = stdin, stdout
        self.to_server, self.requests = anyio.create_memory_object_stream[SessionMessage | Exception]()
        self.replies, self.from_server = anyio.create_memory_object_stream[SessionMessage]()
        self.unanswered: list[types.RequestId] = []
        self.opened = False

    async def serve(self, server: MCPServer[Any]) -> None:
        core = server._lowlevel_server  # MCPServer has no public way to run on given streams
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self.read)
            tasks.start_soon(self.write)
            await core.run(self.requests, self.replies, core.create_initialization_options())

    async def read(self) -> None:
        async with self.to_server:  # closing it tells the server that the input has ended
            async for line in anyio.wrap_file(self.stdin):
                if message := self.parse(line):
                    await self.deliver(message)
            with anyio.move_on_after(GRACE_SECONDS):
                while self.unanswered:
                    await anyio.sleep(0.005)

    def parse(self, line: bytes) -> types.JSONRPCMessage | None:
        """Return the line's message. A blank line has none, and a malformed one is answered here."""
        data = None
        try:
            if not (text := line.decode("utf-8-sig").strip()):
                return None
            data = pydantic_core.from_json(text)
            if isinstance(data, dict) and "method" in data and "id" in data:
                return types.JSONRPCRequest.model_validate(data)  # or one with a bad id would pass as a notification
            return types.jsonrpc_message_adapter.validate_python(data)
        except pydantic_core.ValidationError:
            reason = 'Invalid request: expected {"jsonrpc": "2.0", "id": 1, "method": "...", "params": {...}}'
            error = types.ErrorData(code=types.INVALID_REQUEST, message=reason)
        except ValueError as cause:
            reason = f"Parse error: {cause}. Send one JSON object a line, in UTF-8."
            error = types.ErrorData(code=types.PARSE_ERROR, message=reason)
        id_ = data.get("id") if isinstance(data, dict) else None
        self.emit(types.JSONRPCError(jsonrpc="2.0", id=id_ if type(id_) in (int, str) else None, error=error))
        return None

    async def deliver(self, message: types.JSONRPCMessage) -> None:
        if isinstance(message, types.JSONRPCRequest):
            if not self.opened and not opens_an_era(message):
                await self.to_server.send(SessionMessage(STAND_IN_HANDSHAKE))
            self.opened = True
            if message.method != "subscriptions/listen":  # that one lasts as long as the connection
                self.unanswered.append(message.id)
        elif isinstance(message, types.JSONRPCNotification) and message.method == "notifications/cancelled":
            self.settle((message.params or {}).get("requestId"))
        await self.to_server.send(SessionMessage(message))

    async def write(self) -> None:
        async for item in self.from_server:
            if isinstance(item.message, types.JSONRPCResponse | types.JSONRPCError):
                if item.message.id == STAND_IN_HANDSHAKE.id:
                    continue
                self.settle(item.message.id)
            self.emit(item.message)

    def settle(self, request_id: types.RequestId | None) -> None:
        if request_id in self.unanswered:
            self.unanswered.remove(request_id)

    def emit(self, message: types.JSONRPCMessage) -> None:
        try:
            self.stdout.write(message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
            self.stdout.flush()
        except OSError:  # the reader has gone, as `| head -1` does; sys.exit() would wait for the next input line
            os._exit(1)


def opens_an_era(request: types.JSONRPCRequest) -> bool:
    """Whether this is the handshake, or a 2026-07-28 request, which needs none."""
    meta = (request.params or {}).get("_meta")
    return request.method == "initialize" or (isinstance(meta, dict) and types.PROTOCOL_VERSION_META_KEY in meta)
