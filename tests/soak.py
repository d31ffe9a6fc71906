"""What the soak tests share: an impatient user, and a search for what a run left behind.

The seed fixes what the model asks for and which faults it stages. Where a signal lands is up to the OS.
For other runs: LOOPLAB_SOAK_SEEDS="2 3 4" pytest tests/test_soak*.py
"""

import itertools
import os
import re
import signal
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from harness import eventually

from looplab.wire import text_of

SEEDS = os.environ.get("LOOPLAB_SOAK_SEEDS", "1").split()
HAS_SIGNALS = sys.platform != "win32"
may_drop_a_signal = pytest.mark.filterwarnings("ignore:(?s).*StagedInterrupt:pytest.PytestUnraisableExceptionWarning")


class StagedInterrupt(KeyboardInterrupt):
    """So that a real Ctrl-C still ends the test."""


@contextmanager
def interrupt_at_event(session, number):
    events = itertools.count()

    def interrupt(event):
        if threading.current_thread() is threading.main_thread() and next(events) == number:
            raise StagedInterrupt

    session.listeners.append(interrupt)
    try:
        yield
    finally:
        session.listeners.remove(interrupt)


def run_until_sigint(agent, prompt, seconds):
    over = threading.Event()
    running = False

    def press():
        over.wait(seconds)
        while not over.is_set():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            over.wait(5)  # Python drops one that lands in a finaliser, and a user would press again.

    def interrupt(*_):
        if running:
            raise StagedInterrupt

    usual, finger = signal.signal(signal.SIGINT, interrupt), threading.Thread(target=press)
    finger.start()
    try:
        running = True
        agent.run(prompt)
    finally:
        running = False
        over.set()
        finger.join()
        signal.signal(signal.SIGINT, usual)


def processes_in(folder):
    """By working folder, since an orphan is nobody's child."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and Path(process.cwd()).is_relative_to(folder):
                found.append(process.cmdline())
    return found


def other_threads():
    return {thread for thread in threading.enumerate() if thread.name != "scripted-model"}


def assert_nothing_is_left(lab, earlier_threads):
    with suppress(AssertionError):
        eventually(lambda: not processes_in(lab.folder) and other_threads() <= earlier_threads, 10)
    assert processes_in(lab.folder) == []
    assert other_threads() <= earlier_threads


def bugs_in_results(lab):
    errors = [text_of(event["result"]["content"]) for event in lab.seen("result") if event["result"].get("is_error")]
    return [text for text in errors if re.match(r"\w+(Error|Exception)\(", text)]
