"""s21: a sandbox. s03 judges what a command says; the operating system limits what it does, and all that it starts.

"Always" for `python test_cart.py` is a yes to whatever that file comes to hold. Inside the sandbox it can hold
anything, so there is no need to ask. Only bash is confined: MCP servers run as they did.
"""

import shlex
import sys
import tempfile
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import s03_permission as s03
import s20_resume as previous
from looplab import bash_syntax, confine, conversations, shell
from looplab.confine import Rules
from looplab.errors import ToolError
from looplab.session import Command, Session
from looplab.wire import Block, Json, Output, Reply, describe_call
from looplab.workspace import is_sample
from s03_permission import READS, Verdict
from s04_hooks import Agent, launch

# What is written here would run, or choose the model, outside the sandbox later. That is so for all of .git, not just
# its hooks and config: a file .git/commondir moves both.
GUARDED = (*sorted(s03.PROTECTED), ".env")
VARIABLES = ("PATH", "HOME", "USER", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TERM", "VIRTUAL_ENV", "PYTHONIOENCODING")
PROBE_SECONDS = 30
GIT_READS = {"status", "log", "diff", "show", "blame", "grep", "ls-files", "rev-parse"}

CONFINED = Verdict("allow", "it runs in the sandbox")  # Not READS: it may change the workspace.
CONFINED_IN_PROJECT = Verdict(
    "ask", 'it could change or delete uncommitted work. "Always" covers every command in the sandbox', "the sandbox"
)
LEAVES = Verdict("allow", "it would run outside the sandbox")  # ask_before_leaving asks instead of s03.
LIMITS = (
    "no network, home folder or .env files; writes only in the workspace, and not to .git; "
    "each command has its own /tmp and localhost."
)
WAY_OUT = {"type": "boolean", "description": "Only if the sandbox is in the way. The user is asked each time."}


def rules_for(workspace: Path, configs: list[Path]) -> Rules:
    """All that a command can see. The rule for a longer path wins, so the workspace may be inside the home folder."""
    home = Path.home().resolve()
    if home.is_relative_to(workspace):
        raise ToolError("The workspace holds your home folder. Choose a project's folder with --workspace.")
    if links := [name for name in GUARDED if (workspace / name).is_symlink()]:
        raise ToolError(f"{links[0]} is a link, which a command could replace. Put the real thing there.")
    rules: Rules = dict.fromkeys([Path("/tmp"), *([home] if home.name else [])], "scratch")
    rules |= dict.fromkeys([*confine.system_folders(), *confine.shared_git_folder(workspace)], "read")
    rules[workspace] = "write"
    rules |= dict.fromkeys([*(workspace / name for name in GUARDED), *confine.own_code(workspace, configs)], "read")
    if (saved := workspace / conversations.FOLDER).is_dir() and not saved.is_symlink():
        rules[saved] = "hide"
    private = dict(confine.find_private(workspace, s03.is_secret))
    return rules | private | dict.fromkeys(confine.committed_templates(workspace, private), "read")


class Sandbox:
    def __init__(self, session: Session) -> None:
        self.session, self.lock = session, threading.Lock()
        self.problem: str | None = None  # None until it has been probed, and "" if it works.
        self.placeholders = confine.Placeholders(GUARDED)

    def works(self) -> bool:
        with self.lock:
            if self.problem is None:
                self.problem = self.probe()
                if self.problem:
                    self.session.emit("log", text=self.describe())
            return not self.problem

    def probe(self) -> str:
        """Installed is not enough: many containers and some distributions refuse the namespaces that it needs."""
        folder = tempfile.TemporaryDirectory(prefix="looplab-", ignore_cleanup_errors=True)
        self.scratch = confine.prepare_scratch(Path(self.session.cleanup.enter_context(folder)))
        self.session.cleanup.callback(self.placeholders.close)
        python, outside = shlex.quote(sys.executable), shlex.quote(str(self.scratch / "hidden"))
        try:
            check = f"{python} -IS -c '' && ! cat {outside} 2>/dev/null"
            shell.run(
                shell.bash(self.wrap(check, self.session.workspace)), self.session.workspace, PROBE_SECONDS
            ).checked()
        except (ToolError, OSError) as error:
            return " ".join(str(error).split())
        finally:
            self.placeholders.remove()
        return ""

    def wrap(self, command: str, workspace: Path) -> str:
        rules = rules_for(workspace, self.session.options.config)
        line = confine.command_line(rules, workspace, self.scratch, VARIABLES, command)
        self.placeholders.expect_in(workspace)
        return line

    def describe(self) -> str:
        if self.problem:
            return f"There is no sandbox, so commands still ask. {self.problem}"
        return f"Commands run in a sandbox: {LIMITS}"


def leaves_sandbox(command: str, outside_sandbox: bool = False, **_: Any) -> bool:
    """From the call alone, so that the verdict and the handler can't disagree. A commit needs to write to .git."""
    commands = bash_syntax.parse(command).commands
    return outside_sandbox or any(words[0] == "git" and not GIT_READS & set(words[1:2]) for words in commands)


def ask_before_leaving(agent: Agent, proceed: Callable[[Block], Output], call: Block) -> Output:
    """s03's questions offer "always". This one must be asked every time."""
    if call["name"] == "bash" and agent.tools["bash"].judge(call["input"]) == LEAVES:
        agent.session.confirm(f"Allow {describe_call(call)}\n  Asking because {LEAVES.reason}.", agent=agent.name)
    return proceed(call)


def sandbox(agent: Agent) -> None:
    if not (plain := agent.tools.get("bash")):
        return
    box = agent.session.shared(Sandbox)

    def judge(arguments: Json) -> Verdict:
        verdict = plain.judge(arguments)
        if verdict.action == "deny" or not box.works():
            return verdict
        if leaves_sandbox(**arguments):
            return LEAVES
        if verdict == READS:
            return READS
        return CONFINED if is_sample(agent.workspace) else CONFINED_IN_PROJECT

    def bash(command: str, outside_sandbox: bool = False, **others: Any) -> Output:
        if box.works() and not leaves_sandbox(command, outside_sandbox):
            command = box.wrap(command, agent.workspace)
        try:
            return plain.handler(command=command, **others)  # From s13 on, this may start a background job.
        finally:
            box.placeholders.remove()

    def tidy_after_jobs(proceed: Callable[[str], Reply], prompt: str) -> Reply:
        box.placeholders.remove()  # The end of a job wakes the agent.
        return proceed(prompt)

    def show(_: str) -> str:
        box.works()
        return box.describe()

    description = f"{plain.description} Where there is a sandbox: {LIMITS}"
    schema = plain.schema | {"properties": plain.schema["properties"] | {"outside_sandbox": WAY_OUT}}
    agent.add_tool(replace(plain, description=description, schema=schema, handler=bash, verdict=judge))
    agent.around_call.insert(1, partial(ask_before_leaving, agent))  # Asked last, yet before /undo notes the call.
    agent.around_run.append(tidy_after_jobs)
    agent.commands["/sandbox"] = Command("say whether commands run in a sandbox", show)


FEATURES = (*previous.FEATURES, sandbox)

if __name__ == "__main__":
    launch(__file__, FEATURES)
