"""The gate names what may pass, by s03's verdict on each call, so a subagent and any new tool are held too."""

from collections.abc import Callable

from looplab.errors import ToolError
from looplab.wire import Block, Output
from s03_permission import BOOKKEEPING, READS
from s04_hooks import Agent
from s16_team_protocols import PLAN_FIRST, Standing


def plan_gate(agent: Agent) -> None:
    def hold_until_approved(proceed: Callable[[Block], Output], call: Block) -> Output:
        if agent.state(Standing).needs_approval:
            verdict = agent.judge(call)
            if verdict not in (READS, BOOKKEEPING):
                raise ToolError(f"Not run. {PLAN_FIRST}")
        return proceed(call)

    agent.around_call.append(hold_until_approved)
