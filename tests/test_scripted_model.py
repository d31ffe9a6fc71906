"""The scripted model, seen through the real anthropic and openai clients."""

import json
import socket
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anthropic
import httpx2
import openai
import pytest
from model import ScriptedModel
from scripted import scripts, usage
from scripted.wire import Stream

MOCK_SERVERS = Path(__file__).parent.parent / "mock_servers"
MARK = {"type": "ephemeral"}


def text(words):
    return {"type": "text", "text": words}


def user(*blocks):
    return {"role": "user", "content": [text(block) if isinstance(block, str) else block for block in blocks]}


def assistant(*blocks):
    return {**user(*blocks), "role": "assistant"}


def use(call_id):
    return {"type": "tool_use", "id": call_id, "name": "bash", "input": {}}


def result(call_id, content="ok", **more):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **more}


def tool(name):
    return {"name": name, "input_schema": {"type": "object"}}


def bash(command, **more):
    return {"calls": [{"name": "bash", "input": {"command": command}}], **more}


def script(*steps, **more):
    return {"prompts": ["go", "开始"], "reply": list(steps), **more}


def post(url, body, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(urllib.request.Request(url, data, headers))
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, json.load(response)


class Chat:
    """A small agent whose tools answer with their own arguments."""

    def __init__(self, client, tools=("bash",), **options):
        self.client, self.history, self.calls = client, [], []
        self.options = {"model": "scripted", "max_tokens": 1000, "tools": [tool(name) for name in tools], **options}

    def ask(self, *blocks):
        if blocks:
            self.history.append(user(*blocks))
        with self.client.messages.stream(messages=self.history, **self.options) as stream:
            self.reply = stream.get_final_message()
        content = [block.to_dict() for block in self.reply.content]
        self.history.append({"role": "assistant", "content": content})
        self.pending = [block for block in content if block["type"] == "tool_use"]
        self.calls += [(call["name"], call["input"]) for call in self.pending]
        return "".join(block.get("text", "") for block in content)

    def results(self, content=None, **more):
        return [result(call["id"], content or f"ran {call['input']}", **more) for call in self.pending]

    def run(self, *blocks):
        answer = self.ask(*blocks)
        while self.pending:
            assert len(self.calls) < 100
            answer = self.ask(*self.results())
        return answer

    @property
    def commands(self):
        return [arguments["command"] for _, arguments in self.calls]


@pytest.fixture
def model():
    with ScriptedModel() as running:
        yield running


@pytest.fixture
def http():
    with httpx2.Client(trust_env=False, verify=False) as client:  # plain HTTP, so skip loading certificates
        yield client


@pytest.fixture
def client(model, http):
    return anthropic.Anthropic(base_url=model.url, api_key="any", max_retries=0, http_client=http)


@pytest.fixture
def chat(client):
    return Chat(client)


@pytest.fixture
def completions(model):
    with openai.OpenAI(base_url=f"{model.url}/api/v1", api_key="any", max_retries=0) as client:
        yield client.chat.completions


# Scripts


def test_bundled_scripts_load_and_share_no_prompt():
    loaded = [each for path in scripts.BUNDLED.glob("*.toml") for each in scripts.read_scripts(path)]
    prompts = [scripts.normalise(prompt) for each in loaded for prompt in each.prompts]
    assert prompts and sorted(prompts) == sorted(set(prompts))
    assert len({each.key for each in loaded}) == len(loaded)


def test_the_refund_sample_connects_once_and_quotes_the_server(client):
    chat = Chat(client, ["connect_mcp"])
    chat.ask("  连衣裙袖口开线，我要退款。")
    chat.options["tools"].append(tool("mcp__refund__createRefund"))
    chat.ask(*chat.results())
    assert chat.ask(*chat.results("R-17")).endswith("服务器的回答：\n\nR-17")
    chat.run("the cuff of my dress has come unstitched, and I want a refund!")
    assert chat.calls == [
        ("connect_mcp", {"name": "refund"}),
        ("mcp__refund__createRefund", {"itemName": "连衣裙", "reason": "袖口开线"}),
        ("mcp__refund__createRefund", {"itemName": "dress", "reason": "The cuff has come unstitched"}),
    ]


def test_given_scripts_win_and_requests_are_kept(model, chat):
    model.add({"pattern": "docs MCP", "reply": [{"text": "older"}]})
    assert post(f"{model.url}/scripts", {"pattern": "MCP", "reply": [{"text": "newer"}]})[0] == 200
    assert chat.run("Connect to the docs MCP server and search for MCP transport") == "newer"
    assert chat.reply.model == model.requests[0]["model"] == "scripted"
    assert "anthropic-version" in model.headers[0]


def test_placeholders(model, client):
    last = {
        "from_results": {"id": r"#(\d+)"},
        "from_system": {"pet": r"a (\w+)"},
        "from_history": {"latest": r"echo (\d)"},
        "text": "{who}|{user}|{result}|{pet}|{latest}|{unknown} {}",
        "calls": [{"name": "bash", "input": {"ids": ["{id:int}", "#{id}"]}}],
    }
    model.add({"pattern": r"greet (?P<who>\w+)", "reply": [bash("echo {n}", repeat=2), last]})
    chat = Chat(client, system="You have a cat.")
    chat.ask("greet Ada")
    chat.ask(*chat.results("x"))
    assert chat.ask(*chat.results("#42 {user}")) == "Ada|greet Ada|#42 {user}|cat|2|{unknown} {}"
    assert chat.calls[-1][1] == {"ids": [42, "#42"]}


def test_a_missing_capture_stops_or_skips(model, chat):
    step = {"from_history": {"id": r"#(\d+)"}, "text": "Task {id}"}
    model.add(script(step, {"text": "none"}))
    assert "could not find" in chat.run("go")
    model.add(script({**step, "optional": True}, {"text": "none"}))
    assert chat.run("go") == "none"


def test_conditions(model, chat):
    model.add(
        script(
            bash("never", if_tool="task"),
            bash("never", unless_tool="bash"),
            bash("poll {n}", repeat=9, unless="poll 3"),
            {"when": "poll 9", "text": "late"},
            {"when": "poll 3", "text": "ready", "end": True},
            {"text": "neither"},
        )
    )
    assert chat.run("go") == "ready"
    assert chat.commands == ["poll 1", "poll 2", "poll 3"]
    assert chat.run("<inbox>hello</inbox>") == "Noted:\n\n<inbox>hello</inbox>"


@pytest.mark.parametrize("expects", [{}, {"expect_error": True}, {"when": "denied"}])
def test_no_success_is_claimed_after_an_unexpected_error(model, chat, expects):
    model.add(script(bash("rm x"), {"text": "Removed.", **expects}, {"text": "Really removed."}))
    chat.ask("go")
    answer = chat.ask(*chat.results("denied", is_error=True))
    if expects:
        assert answer == "Removed."
    else:
        assert answer == "That did not work, so I stopped. The tool said:\n\ndenied"
        assert chat.run("<reminder>go on</reminder>").startswith("Noted")


def test_a_tool_not_on_offer_is_called_only_by_force(model, chat):
    model.add(script({"calls": [{"name": "fly"}]}))
    assert "no such tool as `fly`" in chat.run("go") and not chat.calls
    model.add(script({"calls": [{"name": "fly"}], "force": True}))
    chat.run("go")
    assert chat.calls == [("fly", {})]


def test_raw_blocks_and_pause_turn(model, chat):
    blocks = [
        {"type": "thinking", "thinking": "Let me think about this for a while.", "signature": "sig"},
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "x"}},
    ]
    model.add(script({"blocks": blocks, "stop_reason": "pause_turn"}, {"blocks": []}))
    chat.ask("go")
    assert (chat.history[-1]["content"], chat.reply.stop_reason) == (blocks, "pause_turn")
    chat.ask()
    assert chat.reply.content == []


def test_raw_input_is_streamed_as_written(model, client, chat):
    model.add(script({"calls": [{"name": "bash", "raw_input": '{"command": "rm -rf bu'}], "stop_reason": "max_tokens"}))
    events = client.messages.create(messages=[user("go")], stream=True, **chat.options)
    parts = [event.delta.partial_json for event in events if event.type == "content_block_delta"]
    assert len(parts) > 1 and "".join(parts) == '{"command": "rm -rf bu'
    whole = client.messages.create(messages=[user("go")], **chat.options)
    assert (whole.content[0].input, whole.stop_reason) == ({}, "max_tokens")


def test_blocks_get_equal_shares_of_the_stream_time():
    stream = Stream("open", [["a1", "a2"], ["b1", "b2"]], "close")
    assert list(stream.timed(2)) == [(0, "open"), (0, "a1"), (0.5, "a2"), (1, "b1"), (1.5, "b2"), (2, "close")]


def test_a_slow_stream_starts_at_once_and_does_not_hold_up_closing(http):
    threads = set(threading.enumerate())
    with ScriptedModel([script({"text": "slow", "stream_seconds": 3600})]) as model:
        client = anthropic.Anthropic(base_url=model.url, api_key="any", http_client=http)
        events = client.messages.create(model="m", max_tokens=9, messages=[user("go")], stream=True)
        assert [next(events).type, next(events).type] == ["message_start", "content_block_start"]
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (script({"txet": "x"}), "reply 1: unknown key 'txet'; try text"),
        (script({"text": "x", "when": "("}), "bad regex"),
        (script({"fault": "slow"}), "fault must be"),
        (script({"calls": [{"input": {}}]}), "needs a name"),
        (script(), "at least one reply"),
        ({"prompts": "go", "reply": [{"text": "x"}]}, "prompts must be list"),
        ([], "expected a table"),
    ],
)
def test_a_bad_script_is_explained(model, bad, complaint):
    status, body = post(f"{model.url}/scripts", bad)
    assert status == 400 and complaint in body["error"]["message"]


# Keeping the place


def test_the_place_survives_notices_and_compaction(model, chat):
    model.add({"pattern": "^<inbox>", "reply": [{"text": "derailed"}]})
    model.add({"pattern": r"数到 (?P<end>\d)", "reply": [bash("{n}/{end}", repeat=5), {"text": "x", "text_zh": "完"}]})
    answer = chat.ask("<memory>old</memory>", "数到 5")
    while chat.pending:
        chat.history += [user(*chat.results(), "<reminder>todo</reminder>"), user("<inbox>mail</inbox>")]
        chat.history[:-3] = [user("<summary>so far</summary>", "数到 5")]
        answer = chat.ask()
    assert (chat.commands, answer) == (["1/5", "2/5", "3/5", "4/5", "5/5"], "完")


def test_a_notice_continues_a_script_or_starts_one_by_pattern(model, chat):
    model.add(script({"text": "one"}, {"text": "two: {notice}"}, bash("three"), {"text": "four"}))
    model.add({"pattern": r"^<cron>(?P<job>\w+)", "reply": [bash("{job}"), {"text": "ran {job}"}]})
    answers = [chat.run(prompt) for prompt in ("go", "<inbox>a</inbox>", "<inbox>b</inbox>", "<cron>backup</cron>")]
    assert answers == ["one", "two: <inbox>a</inbox>", "four", "ran backup"]


def test_typing_after_an_interrupt_starts_afresh(model, chat):
    model.add(script(bash("first"), bash("second")))
    chat.ask("go")
    chat.history += [user(*chat.results("Interrupted", is_error=True)), user("never answered")]
    chat.run("go")
    assert chat.commands == ["first", "first", "second"]
    assert model.refused == []


def test_agents_share_a_server_and_repeat_exactly(model, client):
    model.add({"pattern": r"^worker (?P<id>\d)", "reply": [bash("{id}.{n}", repeat=3), {"text": "{id} done"}]})

    def work(number):
        chat = Chat(client)
        assert chat.run(f"worker {number}") == f"{number} done"
        assert chat.commands == [f"{number}.1", f"{number}.2", f"{number}.3"]
        return chat.history

    with ThreadPoolExecutor(8) as pool:
        histories = list(pool.map(work, [0, 1, 2, 3] * 2))
    assert histories[:4] == histories[4:]


# Without a script


@pytest.mark.parametrize(
    "command",
    [
        "pwd",
        "cp a b",
        "cat 说明.md",
        "echo this is the end?",
        "echo {1..3}",
        "find . -name '*.py'",
        "git commit -m 'fix the bug'",
        "grep 'in the' notes.txt",
        "for i in 1 2; do echo $i; done",
        "X=1 ./run",
        "yes | head",
        "cat <<EOF\nthe end\nEOF",
    ],
)
def test_a_command_goes_to_bash_as_typed(chat, command):
    chat.ask(command)
    assert chat.commands == [command]
    assert chat.ask(*chat.results("its output")).endswith("its output")


@pytest.mark.parametrize(
    "sentence",
    [
        "find the bug in src/x.py",
        "make a website",
        "which files changed?",
        "yes",
        "help",
        "Sort things",
        "rm all files",
    ],
)
def test_a_sentence_is_not_run(chat, sentence):
    assert chat.run(sentence).startswith("I am a scripted model") and not chat.calls


def test_calls_by_hand(client):
    chat = Chat(client, ["bash", "grep"])
    for prompt in ("$ frobnicate the thing", "!yes", 'grep {"pattern": "}"}\nbash {\n"command": "ls"}'):
        chat.run(prompt)
    assert [arguments for _, arguments in chat.calls] == [
        {"command": "frobnicate the thing"},
        {"command": "yes"},
        {"pattern": "}"},
        {"command": "ls"},
    ]
    assert len(chat.history[-3]["content"]) == 2
    assert "not valid JSON" in chat.run("grep {pattern}")
    assert "no such tool as `load_skill`" in chat.run('load_skill {"name": "x"}')


def test_the_introduction_names_no_prompt_of_another_chapter(client):
    answer = Chat(client).run("git 是什么")
    assert answer.startswith("我是脚本模型") and "/help" in answer and "/undo" not in answer


# Faults


def test_a_fault_clears_after_its_times_and_returns_with_the_prompt(model, chat):
    model.add(script({"fault": 429, "times": 2, "retry_after": 7, "message": "slow down", "text": "through"}))
    for _ in range(2):
        chat.history = [user("go")]
        for _ in range(2):
            with pytest.raises(anthropic.RateLimitError, match="slow down") as caught:
                chat.ask()
            assert caught.value.response.headers["retry-after"] == "7"
        assert chat.ask() == "through"


def test_a_new_script_for_a_prompt_has_its_own_count_of_faults(model, chat):
    for fault, error in (429, anthropic.RateLimitError), (401, anthropic.AuthenticationError):
        model.add(script({"fault": fault, "text": "through"}))
        chat.history = [user("go")]
        with pytest.raises(error):
            chat.ask()


def test_a_fault_returns_when_the_client_gave_up(model, chat):
    model.add(script({"fault": 401}))
    for _ in range(2):
        with pytest.raises(anthropic.AuthenticationError):
            chat.ask("go")


def test_a_fault_for_one_model_spares_the_fallback(model, client, chat):
    model.add(script({"fault": 529, "times": 99, "only_model": "scripted", "text": "spare"}))
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        chat.ask("go")
    assert Chat(client, model="other").run("go") == "spare"


@pytest.mark.parametrize(
    ("fault", "error"), [("cut", httpx2.RemoteProtocolError), ("stream_error", anthropic.APIError)]
)
def test_a_stream_breaks_inside_its_last_block(model, client, chat, fault, error):
    model.add(script(bash("ls", text="Looking.", fault=fault)))
    seen = []
    with pytest.raises((error, anthropic.APIConnectionError)):
        for event in client.messages.create(messages=[user("go")], stream=True, **chat.options):
            seen.append(event.type)
    assert (seen.count("content_block_start"), seen.count("content_block_stop")) == (2, 1)
    assert chat.ask("go") == "Looking."


def test_html_and_overflow(model, client, chat):
    model.add(script({"fault": "html"}))
    page = client.messages.with_raw_response.create(messages=[user("go")], **chat.options).http_response
    assert page.status_code == 200 and "<html>" in page.text
    model.add(script(bash("ls"), {"fault": "overflow", "text": "fits"}, context_window=500))
    chat.ask("go")
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        chat.ask(*chat.results())
    chat.history[0] = user("<summary>shorter</summary>", "go")
    assert chat.ask() == "fits"
    with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: 5\d\d tokens > 500 maximum"):
        Chat(client).ask(f"<memory>{'长' * 500}</memory>", "go")
    assert model.refused == []


# Refusals


def after_a_call(*blocks):
    return {"messages": [user("hi"), assistant(use("a")), user(*blocks)]}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"max_tokens": None}, "max_tokens"),
        ({"messages": []}, "at least one message"),
        ({"messages": [0] * 100_001}, "at most 100,000 messages"),
        ({"messages": [{"role": "tool", "content": "x"}]}, "Unexpected role"),
        ({"messages": [{"role": "user", "content": "x", "time": 1}]}, "Extra inputs"),
        ({"messages": [user({**text("x"), "pinned": True})]}, "Extra inputs"),
        ({"messages": [user("hi"), assistant(), user("hi")]}, "non-empty content"),
        ({"messages": [user(" ")]}, "must be non-empty"),
        ({"messages": [user("\ud83d")]}, "surrogate"),
        ({"messages": [user(result("a"))]}, "unexpected `tool_use_id`"),
        ({"messages": [user("hi"), assistant(use("a"))]}, "without `tool_result`"),
        ({"messages": [user("hi"), assistant(use("a"), use("a")), user(result("a"))]}, "must be unique"),
        ({"messages": [user("hi"), assistant({"type": "thinking", "thinking": "x"})]}, "signature"),
        (after_a_call("no result"), "without `tool_result`"),
        (after_a_call("<reminder>", result("a")), "without `tool_result`"),
        (after_a_call(result("a"), result("a")), "single `tool_result`"),
        (after_a_call(result("a", "", is_error=True)), "cannot be empty"),
        (after_a_call(result("a", {"rows": 1})), "string or list"),
        (after_a_call(result("a", [{"type": "audio", "data": ""}])), "`audio`"),
        (after_a_call(result("a", [{"type": "image", "source": {"type": "base64", "media_type": "x/y"}}])), "media"),
        ({"tools": [tool("a.b")]}, "should match pattern"),
        ({"tools": [tool("a" * 65)]}, "should match pattern"),
        ({"tools": [tool("a"), tool("a")]}, "must be unique"),
        ({"tools": [{"name": "a", "input_schema": {"type": "array"}}]}, "should be 'object'"),
        ({"system": [{**text("x"), "cache_control": MARK}] * 5}, "maximum of 4"),
    ],
)
def test_it_refuses_what_the_api_refuses(model, change, complaint):
    status, body = post(f"{model.url}/v1/messages", {"model": "m", "max_tokens": 9, "messages": [user("hi")], **change})
    assert (status, body["error"]["type"]) == (400, "invalid_request_error")
    assert model.refused == [body["error"]["message"]] and complaint in model.refused[0]


def test_a_body_past_the_limit_gets_its_answer_and_no_reset(model):
    status, body = post(f"{model.url}/v1/messages", bytes(40_000_000))
    assert (status, body["error"]["type"]) == (413, "request_too_large")


def test_a_history_past_the_window_is_refused_before_it_is_replayed(model, monkeypatch):
    monkeypatch.delattr("scripted.engine.Conversation.play")
    model.add(script({"text": "x"}, context_window=1))
    status, body = post(f"{model.url}/v1/messages", {"model": "m", "max_tokens": 9, "messages": [user("go")]})
    assert status == 400 and "prompt is too long" in body["error"]["message"]


def test_routes(model):
    request = {"model": "m", "max_tokens": 9, "messages": [user("hi")]}
    assert post(f"{model.url}/api/v1/messages?beta=true", request)[0] == 200
    assert post(f"{model.url}/v1/v1/messages", request)[0] == 404
    assert post(f"{model.url}/v1/messages", b"{oops")[0] == 400
    assert post(f"{model.url}/scripts", script({"text": "x"}), Origin="null")[0] == 403


# Usage


def test_cache_accounting(client):
    def bill(messages, **change):
        request = {"model": "m", "max_tokens": 9, "system": "rule " * 1000, "cache_control": MARK, **change}
        used = client.messages.create(messages=messages, **request).usage
        return used.input_tokens, used.cache_creation_input_tokens, used.cache_read_input_tokens

    history = [user("hi")]
    fresh, first, read = bill(history)
    assert (fresh, read) == (0, 0) and 1250 < first < 1300
    assert bill(history, cache_control=None) == (first, 0, 0)
    assert bill([{"role": "user", "content": "hi"}]) == (0, 0, first)
    history += [assistant("hello"), user("字" * 100)]
    _, written, read = bill(history)
    assert read == first and 100 < written < 125
    assert bill(history, tools=[tool("new")])[2] == 0
    assert bill(history, model="other")[2] == 0
    assert bill(history, system="short")[1:] == (0, 0)
    assert bill([*history, assistant(*["far"] * 25), user("hi")])[2] == 0

    system = [{**text("law " * 2000), "cache_control": MARK}]
    fresh, written, _ = bill([user("one")], system=system, cache_control=None)
    assert bill([user("two")], system=system, cache_control=None) == (fresh, 0, written) and fresh > 0


def test_a_cached_prefix_expires(monkeypatch):
    cache, request = usage.PromptCache(), [usage.Prefix(b"digest", 2000, MARK)]
    reads = []
    for now in (0, 299, 598, 899):
        with monkeypatch.context() as patch:
            patch.setattr(usage.time, "monotonic", lambda now=now: now)
            reads.append(cache.account(request)["cache_read_input_tokens"])
    assert reads == [0, 2000, 2000, 0]


# The OpenAI format

FUNCTIONS = {"model": "scripted", "tools": [{"type": "function", "function": {"name": "bash"}}]}


@pytest.mark.parametrize("streaming", [False, True])
def test_chat_completions_run_the_same_scripts(model, completions, streaming):
    def ask():
        if not streaming:
            return completions.create(messages=history, **FUNCTIONS)
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        for chunk in completions.create(
            messages=history, stream=True, stream_options={"include_usage": True}, **FUNCTIONS
        ):
            state.handle_chunk(chunk)
        return state.get_final_completion()

    calls = bash("echo 你好，世界，一行很长的字")["calls"] + bash("pwd")["calls"]
    model.add(script({"text": "Both.", "calls": calls}, {"text": "{results}"}))
    history = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "go"}]
    reply = ask()
    choice = reply.choices[0]
    assert (choice.message.content, choice.finish_reason) == ("Both.", "tool_calls")
    assert [json.loads(call.function.arguments) for call in choice.message.tool_calls] == [c["input"] for c in calls]
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + reply.usage.completion_tokens > 0

    history.append(choice.message.to_dict())
    with pytest.raises(openai.BadRequestError, match="without `tool_result`"):
        ask()
    history += [{"role": "tool", "tool_call_id": call.id, "content": "out"} for call in choice.message.tool_calls]
    assert ask().choices[0].message.content == "out\n\nout"
    history[-1]["content"] = "Error: denied"
    assert ask().choices[0].message.content.startswith("That did not work")


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        (401, openai.AuthenticationError, "invalid API key"),
        ("overflow", openai.BadRequestError, "maximum context length is 200000"),
        ("stream_error", openai.APIError, "Overloaded"),
        ("cut", Exception, "incomplete chunked read|Connection error"),
    ],
)
def test_chat_completions_have_the_same_faults(model, completions, fault, error, words):
    model.add(script({"text": "fine", "fault": fault}))
    with pytest.raises(error, match=words):
        list(completions.create(model="m", messages=[user("go")], stream=True))
    assert completions.create(model="m", messages=[user("go")]).choices[0].message.content == "fine"


# As a process


def test_the_process_is_quiet_and_ends_with_its_stdin(tmp_path):
    saved = '\ufeff[[script]]\r\nprompts = ["go"]\r\n[[script.reply]]\r\ntext = "你好"\r\nstream_seconds = 0.05\r\n'
    (tmp_path / "mine.toml").write_bytes(saved.encode())
    command = [sys.executable, MOCK_SERVERS / "model.py", "--script", "mine.toml", "--until-stdin-closes"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        url = process.stdout.readline().decode().strip()
        request = {"model": "m", "max_tokens": 9, "messages": [user("go")]}
        body = json.dumps({**request, "stream": True}).encode()
        with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as impatient:
            impatient.sendall(b"POST /v1/messages HTTP/1.1\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
        assert post(f"{url}/v1/messages", request)[1]["content"] == [text("你好")]
        assert (process.communicate(timeout=60), process.returncode) == ((b"", b""), 0)


def test_bad_options_are_explained(model, tmp_path):
    (tmp_path / "bad.toml").write_text("[[script]\n", encoding="utf-8")
    for options, words in (
        (["--script", "bad.toml"], b"line 1"),
        (["--port", model.url.split(":")[2]], b"Cannot listen"),
    ):
        command = [sys.executable, MOCK_SERVERS / "model.py", *options]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60)
        assert (done.returncode, done.stdout) == (2, b"")
        assert words in done.stderr and b"Traceback" not in done.stderr
