"""Asks git whether a worktree can be made, and what would be lost with one."""

import os
from pathlib import Path

from looplab import shell
from looplab.errors import ToolError
from looplab.wire import clip


def git(folder: Path, *arguments: str) -> str:
    """Without the repository's hooks: the user agreed to a worktree, not to whatever those would run."""
    return shell.git(folder, "-c", f"core.hooksPath={os.devnull}", *arguments)


def check_can_add(root: Path, folder: Path, branch: str) -> None:
    if not (root / ".git").exists():
        raise ToolError("Worktrees need the workspace to be the top folder of a git repository.")
    if not git(root, "rev-list", "--ignore-missing", "-1", "HEAD"):
        raise ToolError("A worktree starts from the last commit, and this repository has none. Commit first.")
    if folder.exists() or has_branch(root, branch):
        raise ToolError(f"The name {folder.name} is taken by a folder or a branch. Choose another.")


def is_registered(root: Path, folder: Path) -> bool:
    """Git goes on listing a worktree whose folder was deleted by hand."""
    return f"worktree {folder.as_posix()}" in git(root, "worktree", "list", "--porcelain").splitlines()


def has_branch(root: Path, branch: str) -> bool:
    return bool(git(root, "branch", "--list", branch))


def uncommitted(folder: Path) -> str:
    return clip(_status(folder), 2000)


def ignored(folder: Path) -> str:
    """Files such as .env, which no commit holds. Caches don't count: their tools make them again."""
    entries = _status(folder, "--ignored=matching", "-z").split("\0")
    paths = [entry.removeprefix("!! ") for entry in entries if entry.startswith("!! ")]
    return clip("\n".join(path for path in paths if not _is_cache(folder, Path(path))), 2000)


def unmerged(root: Path, folder: Path, branch: str) -> str:
    """The commits that the workspace lacks, of the branch and of whatever the worktree has checked out instead."""
    tips = [f"refs/heads/{branch}", *([git(folder, "rev-parse", "HEAD")] if is_checkout(folder) else [])]
    return git(root, "log", "--ignore-missing", "--format=- %s", "-20", *tips, "^HEAD", "--")


def is_checkout(folder: Path) -> bool:
    """If not, git would answer for the repository around it."""
    return (folder / ".git").exists()


def _status(folder: Path, *options: str) -> str:
    everything = "--untracked-files=normal", "--ignore-submodules=none"  # Whatever the user's settings hide.
    return git(folder, "status", "--porcelain", *everything, *options) if is_checkout(folder) else ""


def _is_cache(folder: Path, path: Path) -> bool:
    """CACHEDIR.TAG is how pytest, ruff, mypy and cargo mark theirs."""
    tagged = any((folder / part / "CACHEDIR.TAG").is_file() for part in (path, *path.parents[:-1]))
    return tagged or "__pycache__" in path.parts
