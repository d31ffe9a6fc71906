"""Starts Python programs as forks of one process that has imported the slow libraries, which saves each some seconds.

It is for many runs in a row, such as all the lessons. None of Loop Lab's own state is in that process.
"""

# On Windows this never runs, and mypy would miss the names that it uses.
# mypy: disable-error-code="attr-defined, no-any-return"

import atexit
import multiprocessing
import multiprocessing.connection
import os
import runpy
import signal
import sys
import threading
from pathlib import Path

CAN_FORK = sys.platform == "linux"  # Windows has no fork, and macOS's own libraries are not safe across one.
Streams = tuple[Path | str, Path | str, Path | str]  # The files for stdin, stdout and stderr.
_reaping = threading.Lock()  # A status can be read only once, and starting a process reads those of the others.


class Forked:
    """`python SCRIPT ...` or `python -m MODULE ...` in a session of its own, with a part of Popen's interface.

    Python has started before `env` applies, so variables such as LANG and PYTHONUTF8 do not reach it.
    """

    stdin = stdout = stderr = None

    def __init__(
        self, arguments: list[str], cwd: Path | str, env: dict[str, str], streams: Streams = (os.devnull,) * 3
    ) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__, "looplab.lessons.preload"])
        self._process = context.Process(target=_run, args=(arguments, cwd, env, streams), daemon=True)  # Ended at exit.
        with _reaping:
            self._process.start()
        self.pid = self._process.pid

    def poll(self) -> int | None:
        with _reaping:
            return self._process.exitcode

    def wait(self, timeout: float | None = None) -> int | None:
        multiprocessing.connection.wait([self._process.sentinel], timeout)
        return self.poll()

    def send_signal(self, number: int) -> None:
        if self.pid and self.poll() is None:
            os.kill(self.pid, number)

    def kill(self) -> None:
        self._process.kill()


def _run(arguments: list[str], cwd: Path | str, env: dict[str, str], streams: Streams) -> None:
    multiprocessing.current_process().daemon = False  # Or it could start no processes of this kind itself.
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, (path, mode) in enumerate(zip(streams, ("rb", "wb", "wb"), strict=True)):
        with open(path, mode) as file:
            os.dup2(file.fileno(), number)
    sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115  multiprocessing has closed the first one.
    threading.Thread(target=_end_with_the_caller, daemon=True).start()
    try:
        if arguments[0] == "-m":
            sys.argv = arguments[1:]
            runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv = arguments
            sys.path.insert(0, os.path.dirname(arguments[0]))
            runpy.run_path(arguments[0], run_name="__main__")
    finally:
        atexit._run_exitfuncs()  # multiprocessing leaves without them.


def _end_with_the_caller() -> None:
    caller = multiprocessing.parent_process()
    assert caller
    caller.join()
    os.killpg(0, signal.SIGKILL)
