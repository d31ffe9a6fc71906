"""The mock MCP server with 500 tools. It joins a run's servers only when the user asks for it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from looplab.mcp_client.servers import Servers, bundled
from looplab.session import Session

if TYPE_CHECKING:
    from looplab.mcp_client.link import Link


def connect(session: Session, connect_by_name: Callable[[Session, str], "Link"]) -> str:
    session.shared(Servers).add(bundled("catalog"))
    link = connect_by_name(session, "catalog")
    return f"Connected to {link.name}, which has {len(link.tools)} tools."
