"""What every chapter does as a process: options, exit statuses, pipes and the terminal."""

import json
import signal
import subprocess
import sys

import pytest
from harness import KEY, clean_environment, eventually, is_running, run_cold, run_warm, say, use

from looplab.paths import chapter_files

CHAPTER = "s01"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal or POSIX signals")


@pytest.mark.parametrize("name", chapter_files())
def test_each_demo_runs_with_no_key(name, tmp_path):
    (tmp_path / ".env").touch()
    command = [sys.executable, chapter_files()[name], "--demo"]
    run = run_cold if name == CHAPTER else run_warm
    done = run(command, tmp_path, clean_environment(tmp_path))
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stdout + done.stderr
    first_line = done.stdout.splitlines()[0]
    assert "scripted" in first_line and "ANTHROPIC_API_KEY" in first_line
    assert "● " in done.stdout and "\x1b" not in done.stdout


def test_piped_lines_are_prompts_and_commands(lab):
    lines = "\ufeffecho 你好\r\n\r\n/history\n／tools\n/help\n/clear\n/history\n/nope\n/exit\necho never\n"
    done = lab.cli(input=lines, LANG="C", PYTHONUTF8="0")
    assert done.stdout.splitlines()[0] == f"Loop Lab {lab.chapter} · test-model on 127.0.0.1 (from .env)"
    for expected in "\n  你好\n", "tool_result toolu_", "Run a bash command", "Sample prompts", "The history is empty":
        assert expected in done.stdout
    assert "never" not in done.stdout
    assert "There is no command /nope" in done.stderr and done.returncode == 1
    assert lab.model.headers[0]["x-api-key"] == KEY


@pytest.mark.only("s19")
def test_without_the_libraries_it_says_to_activate_the_environment(lab):
    python, *script = lab.command("-p", "pwd")
    done = run_cold([python, "-S", *script], lab.folder, clean_environment(lab.folder))  # -S: no site-packages.
    assert done.returncode == 1 and "Activate .venv" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.unconfined
def test_json_is_all_of_stdout_and_no_terminal_means_no(lab):
    done = lab.cli("--json", "-p", lab.script(use("bash", command="touch made"), say()))
    events = {event["type"]: event for event in map(json.loads, done.stdout.splitlines())}
    assert {"start", "prompt", "request", "reply", "call", "question"} <= set(events)
    assert events["answer"]["answer"] == "no" and "no terminal" in events["result"]["result"]["content"]
    assert done.returncode == 0 and not (lab.workspace / "made").exists()


def test_a_model_that_never_stops_exits_with_1(lab):
    done = lab.cli("--yes", "--max-turns", "2", "-p", lab.script(use("bash", command="true") | {"repeat": 99}))
    assert done.returncode == 1 and "Stopped after 2 model requests" in done.stderr


@pytest.mark.only("s01")
@pytest.mark.parametrize("options", [["--max-turns", "0"], ["--workspace", "absent"], ["-p", " "], ["--nope"]])
def test_bad_options_exit_with_2(lab, options):
    done = lab.cli(*options)
    assert done.returncode == 2 and options[0] in done.stderr


@pytest.mark.only("s01")
def test_offline_sends_nothing_to_the_configured_model(lab):
    done = lab.cli("--offline", "-p", "cat ../.env", HTTP_PROXY="http://127.0.0.1:9", ALL_PROXY="socks5://127.0.0.1:9")
    assert "scripted" in done.stdout and "[masked key]" in done.stdout and KEY not in done.stdout
    assert lab.model.requests == []


@pytest.mark.only("s01")
def test_escape_codes_and_markup_stay_text(lab):
    done = lab.cli("--yes", "-p", lab.script(use("bash", command=r"printf '\033[2J'"), say("[red]hi\x1b]0;t\x07")))
    assert "\x1b" not in done.stdout
    assert r"\x1b[2J" in done.stdout and r"[red]hi\x1b]0;t\x07" in done.stdout


@posix_only
@pytest.mark.only("s01")
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_the_run_and_its_command(lab, number, status):
    command = lab.command("--yes", "-p", lab.script(use("bash", command="echo $$ > pid; exec sleep 300")))
    with subprocess.Popen(command, env=clean_environment(lab.folder), stdin=subprocess.DEVNULL) as process:
        pid = eventually(lambda: (path := lab.workspace / "pid").exists() and path.read_text())
        process.send_signal(number)
    assert process.returncode == status and not is_running(pid)


@posix_only
@pytest.mark.unconfined
def test_the_terminal_survives_ctrl_c_empty_lines_and_backspace(lab):
    child, prompt = lab.terminal(), f"{lab.chapter} >"

    def type_line(text, expected):
        child.send(text + "\r")
        child.expect_exact(expected)

    type_line("", prompt)
    child.send("half a line\x03")
    child.expect_exact("Interrupted")
    child.expect_exact(prompt)
    type_line("echo 你好吗\x7f", "● bash: echo 你好")
    child.expect_exact(prompt)
    assert lab.model.requests[0]["messages"][0]["content"][0]["text"] == "echo 你好"

    type_line(lab.script(use("bash", command="touch started; sleep 300")), "[y]es")
    child.send("y\r")
    eventually((lab.workspace / "started").exists)
    child.sendintr()
    child.expect_exact("Interrupted")
    child.expect_exact(prompt)

    slow = {"blocks": [{"type": "text", "text": "Begun."}], "text": "Ended.", "stream_seconds": 20}
    type_line(lab.script(slow), "Begun")
    child.sendintr()
    child.expect_exact("Interrupted")
    child.expect_exact(prompt)

    type_line("echo still here", "The result")
    child.expect_exact(prompt)
    child.sendeof()
    child.read()
    assert child.wait() == 0
