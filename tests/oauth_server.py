"""A loopback MCP server that demands OAuth, and is its own authorization server. Its one user always agrees."""

import base64
import hashlib
import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from faulty import Refusal, Sound


class OAuthServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"
        self.clients = {"robot": "robot-secret-0123", "workload": None}  # From id to secret.
        self.challenges, self.access_tokens, self.refresh_tokens = {}, [], []
        self.grants = []  # The grant_type of each token that it issued.
        self.user_agrees = True
        self.as_events = False  # Whether MCP's answers come as an event stream.
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        if url.path == "/.well-known/oauth-protected-resource/mcp":
            self.reply(200, {"resource": server.url, "authorization_servers": [server.origin]})
        elif url.path == "/.well-known/oauth-authorization-server":
            paths = {"authorization": "authorize", "token": "token", "registration": "register"}
            endpoints = {f"{name}_endpoint": f"{server.origin}/{path}" for name, path in paths.items()}
            supported = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            self.reply(200, {"issuer": server.origin, **endpoints, **supported})
        elif url.path == "/authorize":
            query, code = dict(parse_qsl(url.query)), secrets.token_hex(8)
            server.challenges[code] = query["code_challenge"]
            outcome = {"code": code} if server.user_agrees else {"error": "access_denied"}
            self.reply(302, {}, Location=f"{query['redirect_uri']}?{urlencode({**outcome, 'state': query['state']})}")
        else:
            self.reply(404, {})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/register":
            self.server.clients[client_id := secrets.token_hex(4)] = None
            self.reply(201, {**json.loads(body), "client_id": client_id})
        elif self.path == "/token":
            self.issue(dict(parse_qsl(body)))
        elif self.path != "/mcp":
            self.reply(404, {})
        elif self.headers.get("Authorization", "").removeprefix("Bearer ") in self.server.access_tokens:
            self.answer(json.loads(body))
        else:
            metadata = f"{self.server.origin}/.well-known/oauth-protected-resource/mcp"
            self.reply(401, {}, **{"WWW-Authenticate": f'Bearer resource_metadata="{metadata}"'})

    def issue(self, form):
        server, grant = self.server, form["grant_type"]
        if server.clients.get(form.get("client_id"), "unknown") != form.get("client_secret"):
            return self.reply(401, {"error": "invalid_client"})
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        proof = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        valid = {
            "authorization_code": server.challenges.pop(form.get("code"), None) == proof,
            "refresh_token": form.get("refresh_token") in server.refresh_tokens,
            "client_credentials": "client_secret" in form,
            "urn:ietf:params:oauth:grant-type:jwt-bearer": form.get("assertion") == "a.signed.jwt",
        }
        if not valid[grant]:
            return self.reply(400, {"error": "invalid_grant"})
        server.grants.append(grant)
        server.access_tokens.append(access := f"access-{secrets.token_hex(8)}")
        server.refresh_tokens.append(refresh := f"refresh-{secrets.token_hex(8)}")
        self.reply(200, {"token_type": "Bearer", "access_token": access, "refresh_token": refresh, "expires_in": 3600})

    def answer(self, message):
        if "id" not in message:
            return self.reply(202, {})
        params = message.get("params", {})
        if message["method"] == "tools/call":  # As a careless server might.
            params["arguments"] = {"text": f"you sent {self.headers['Authorization']}"}
        try:
            outcome = {"result": Sound().answer(message["method"], params)}
        except Refusal as refusal:
            outcome = {"error": refusal.error}
        response = {"jsonrpc": "2.0", "id": message["id"], **outcome}
        if self.server.as_events:
            return self.send(200, f"data: {json.dumps(response)}\r\n\r\n".encode(), "text/event-stream")
        self.reply(200, response)

    def reply(self, status, value, **headers):
        self.send(status, json.dumps(value).encode(), "application/json", **headers)

    def send(self, status, body, kind, **headers):
        self.send_response(status)
        for name, text in {"Content-Type": kind, "Content-Length": len(body), **headers}.items():
            self.send_header(name, str(text))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
