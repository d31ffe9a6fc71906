"""Turns a sandbox's rules into a command line: bubblewrap's on Linux, sandbox-exec's on macOS.

The macOS profile has not been tried on a Mac. If it fails s21's probe there, commands ask as they did before.
"""

import os
import shlex
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from looplab import shell
from looplab.errors import ToolError
from looplab.session import Session

Access = Literal["read", "write", "hide", "scratch"]  # A scratch folder starts empty, and is thrown away.
Rules = dict[Path, Access]  # The rule for a longer path wins. What has no rule is out of sight.

MAX_RULE_BYTES = 120_000  # Linux takes 128 KiB for the whole line, and the command needs some of it.
MAC_PROFILE = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/zero"))
(allow file-read* file-write-data (literal "/dev/null") (subpath "/dev/fd"))
"""
MAC_RULES = {
    "read": "(allow file-read* {0}) (deny file-write* {0})",
    "write": "(allow file-read* file-write* {0})",
    "hide": "(deny file-read-data file-write* {0})",
    "scratch": "(deny file-read-data file-write* {0})",
}


def command_line(rules: Rules, workspace: Path, scratch: Path, variables: Iterable[str], command: str) -> str:
    """A bash command that runs `command` under the rules, with no network and only these environment variables."""
    ordered = sorted(rules.items(), key=lambda rule: len(rule[0].parts))
    words_for = _seatbelt if sys.platform == "darwin" else _bubblewrap
    sandbox = shlex.join(words_for(ordered, workspace, scratch))
    if len(os.fsencode(sandbox)) > MAX_RULE_BYTES:
        raise too_many(rules)
    # bash turns ${NAME+"NAME=$NAME"} into NAME=value, or into nothing if the variable isn't set.
    # The others go before the sandbox starts, since its first process shows its own environment in /proc.
    kept = " ".join(f'${{{name}+"{name}=${name}"}}' for name in variables)
    title = " ".join(command.split())  # A background job is listed by this comment.
    return f"# {title[:1000]}\nexec env -i {kept} {sandbox} {shlex.join(shell.bash(command))}"


def too_many(rules: Rules) -> ToolError:
    """The error names the deepest folder that holds most of them."""
    counts = Counter(folder for path in rules for folder in path.parents)
    crowded = [folder for folder, count in counts.items() if count > len(rules) / 2]
    deepest = max(crowded, key=lambda folder: len(folder.parts))
    return ToolError(
        f"The sandbox can't guard so many .env files, sockets and repositories. Most are in {deepest}. "
        "Start again with a --workspace that has fewer."
    )


def _bubblewrap(rules: list[tuple[Path, Access]], workspace: Path, scratch: Path) -> list[str]:
    # While this shared lock is held, Placeholders leaves the mount points alone.
    words = [_program("flock"), "--shared", "--close", str(workspace), _program("bwrap")]
    words += ["--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--dev", "/dev", "--proc", "/proc"]
    sealed = ["/"]
    for path, access in rules:
        name = str(path)
        if access == "write":
            words += ["--bind", name, name]
        elif access == "scratch":
            words += ["--tmpfs", name]
        elif access == "read" and not _is_free(path):
            words += ["--ro-bind", name, name]
        elif os.path.exists(path) and not os.path.isdir(path):
            words += ["--ro-bind", str(scratch / "hidden"), name]
        else:  # A name that is still free gets an empty folder, which git overlooks, so that nothing can take it.
            words += ["--tmpfs", name]
            sealed.append(name)
    words += [word for name in sealed for word in ("--remount-ro", name)]
    # bubblewrap doesn't wait for its own process 1. It does for ours, so nothing inside outlives the lock.
    return [*words, "--chdir", str(workspace), "--as-pid-1", *shell.bash('"$@"; exit'), "sandbox"]


def _is_free(path: Path) -> bool:
    """An empty folder may be another command's placeholder, and gone in a moment."""
    try:
        return not os.listdir(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def _seatbelt(rules: list[tuple[Path, Access]], workspace: Path, scratch: Path) -> list[str]:
    rules = [*rules, (scratch / "tmp", "write")]
    profile = [MAC_RULES[access].format(f'(subpath (param "P{n}"))') for n, (_, access) in enumerate(rules)]
    paths = [word for n, (path, _) in enumerate(rules) for word in ("-D", f"P{n}={path}")]
    folders = [f"{name}={scratch / 'tmp'}" for name in ("HOME", "TMPDIR")]
    return [*folders, _program("sandbox-exec"), *paths, "-p", MAC_PROFILE + "\n".join(profile)]


def _program(name: str) -> str:
    if sys.platform == "win32":
        raise ToolError("Loop Lab has none for Windows. Under WSL 2, install bubblewrap.")
    if not (path := shutil.which(name)):
        package = {"bwrap": "bubblewrap", "flock": "util-linux"}.get(name, name)
        raise ToolError(f"{name} is missing. Install the package {package}.")
    return path


def scratch_folder(session: Session) -> Path:
    """Get it with `session.shared`. It holds the stand-in for a hidden file, and what macOS gets in place of /tmp."""
    temporary = tempfile.TemporaryDirectory(prefix="looplab-", ignore_cleanup_errors=True)
    folder = Path(session.cleanup.enter_context(temporary)).resolve()
    (folder / "tmp").mkdir()
    (folder / "hidden").write_text("# Hidden by the sandbox. The real file is unchanged.\n", encoding="utf-8")
    return folder
