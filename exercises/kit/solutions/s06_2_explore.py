"""A prompt is advice, and a list of banned tools misses some. Letting through only what reads also stops `task`."""

from collections.abc import Callable
from itertools import count

from looplab.errors import ToolError
from looplab.wire import Block, Output, text_of
from s03_permission import READS
from s04_hooks import Agent, Tool
from s06_subagent import DELEGATES, MAX_DEPTH, SCHEMA, make_child


def read_only(agent: Agent) -> None:
    def refuse_changes(proceed: Callable[[Block], Output], call: Block) -> Output:
        if agent.judge(call) != READS:
            raise ToolError("You may only read. Say in your answer what should change.")
        return proceed(call)

    agent.sections["explore"] = lambda: "You may only read. Change nothing."
    agent.around_call.append(refuse_changes)


def explorer(agent: Agent) -> None:
    if agent.depth >= MAX_DEPTH:
        return
    numbers = count(1)

    def explore(prompt: str) -> str:
        child = make_child(agent, next(numbers))
        read_only(child)
        return text_of(child.run(prompt)["content"])

    agent.add_tool(Tool("explore", "Ask a subagent that can only read.", SCHEMA, explore, DELEGATES))
