"""Starts `sbx mcp` in the current folder, and connects the official client to it."""

import os
import subprocess
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
from mcp import Client, StdioServerParameters
from mcp.client.oauth import BearerAuth
from mcp.client.session import ElicitationFnT
from mcp.types import CallToolResult, TextContent


@dataclass
class Setup:
    """How one test reaches its servers."""

    transport: str
    mode: str
    token_file: str
    marker: str
    """A word that no other test's processes have among their arguments."""

    @asynccontextmanager
    async def connect(
        self, *flags: str, user: ElicitationFnT | None = None
    ) -> AsyncIterator[Client]:
        """Yields the client of a new server. `user` answers its questions."""
        with self._server(["mcp", *flags]) as server:
            token = Path(self.token_file).read_text().strip()
            auth = BearerAuth(token) if self.transport == "http" else None
            async with Client(
                server, mode=self.mode, auth=auth, elicitation_callback=user
            ) as client:
                assert (client.protocol_version < "2026-07-28") == (self.mode == "legacy")
                yield client

    @contextmanager
    def _server(self, arguments: list[str]) -> Iterator[StdioServerParameters | str]:
        if self.transport == "stdio":
            yield StdioServerParameters(command="sbx", args=arguments, env=dict(os.environ))
            return
        command = ["sbx", *arguments, "--http", "127.0.0.1:0", "--token-file", self.token_file]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                assert server.stderr
                line = server.stderr.readline()
                assert line.startswith("sbx: listening on http://127.0.0.1:"), line
                yield line.split()[-1]
            finally:
                server.terminate()
        assert server.returncode == 0

    def count_processes(self) -> int:
        """Counts the processes that were started under the marker's name."""
        count = 0
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                count += path.read_bytes().startswith(self.marker.encode() + b"\0")
        return count


def configure(text: str) -> None:
    """Writes the user's config."""
    path = Path.home() / ".config/sbx/config.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def text_of(result: CallToolResult) -> str:
    [block] = result.content
    assert isinstance(block, TextContent)
    return block.text


async def works(client: Client, tool: str, **arguments: Any) -> Any:
    """Asserts that a call is no error, and returns its structured result."""
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    assert text_of(result)
    return result.structured_content


async def fails(client: Client, reason: str, tool: str, **arguments: Any) -> Any:
    """Asserts that a call is an error that gives `reason`, and returns its structured result."""
    result = await client.call_tool(tool, arguments)
    assert result.is_error and reason in text_of(result), result
    assert reason in result.structured_content["error"], result
    return result.structured_content


async def until(condition: Callable[[], bool]) -> None:
    """Waits for `condition`. The limit only turns a hang into a failure."""
    with anyio.fail_after(60):
        while not condition():
            await anyio.sleep(0.02)
