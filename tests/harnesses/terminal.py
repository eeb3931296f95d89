"""An interactive harness in a private tmux server, typed into as a person would."""

import asyncio
import contextlib
import os
import subprocess
from collections.abc import AsyncIterator

from tests.harnesses.offline import ENCLOSED
from tests.harnesses.rig import PATIENCE, Run, until

QUIET = 8  # seconds without a request, after which the harness counts as waiting for the person, on an idle machine


class Terminal:
    def __init__(self, run: Run) -> None:
        self.run = run

    def tmux(self, *arguments: str) -> str:
        command = ["tmux", "-f", "/dev/null", "-S", str(self.run.folder / "tmux"), *arguments]
        return subprocess.check_output(command, env=self.run.env, cwd=self.run.project, text=True)

    @property
    def screen(self) -> str:
        return self.tmux("capture-pane", "-p", "-J", "-S", "-")

    async def type(self, line: str) -> None:
        seen = self.screen.count(line)
        self.tmux("send-keys", "-l", line)
        await until(lambda: self.screen.count(line) > seen, f"the echo of {line!r}")
        await asyncio.sleep(1.5)  # an Enter that follows at once is taken for part of a paste
        self.tmux("send-keys", "Enter")

    async def say(self, line: str) -> None:
        """Type a line, and wait for the work that it starts to end."""
        before = len(self.run.tap.requests)
        await self.type(line)
        await until(lambda: len(self.run.tap.requests) > before, f"a request after {line!r}")
        slowness = max(1, os.getloadavg()[0] / (os.cpu_count() or 1) / 2)
        await asyncio.wait_for(self.run.tap.quiet(QUIET * slowness), PATIENCE)


@contextlib.asynccontextmanager
async def opened(run: Run) -> AsyncIterator[Terminal]:
    terminal = Terminal(run)
    terminal.tmux(
        "new-session",
        "-d",
        "-x",
        "200",
        "-y",
        "200",
        *ENCLOSED,
        *run.wrapper,
        *run.harness.chat,
        ";",
        "set",
        "remain-on-exit",
        "on",
    )
    try:
        await until(lambda: run.harness.ready in terminal.screen, "the harness's prompt")
        await asyncio.sleep(3)  # some draw the prompt before they read keys
        yield terminal
    finally:
        (run.folder / "screen.log").write_text(terminal.screen)
        terminal.tmux("kill-server")
