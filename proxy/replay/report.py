"""Prints what `replay` finds, for people or for programs."""

import json
import sys
import time
from collections.abc import Sequence

from proxy import skim
from proxy.policy import Policy
from proxy.replay import files
from proxy.replay.run import Stop, first_stop
from proxy.settings import Settings
from proxy.text import one_line


class _Progress:
    """A line on stderr now and then, once a run has lasted long enough to need one."""

    def __init__(self) -> None:
        self.conversations = self.stopped = self.messages = 0
        self._due = time.monotonic() + 2

    def tick(self) -> None:
        self.messages += 1
        if time.monotonic() > self._due:
            self._due = time.monotonic() + 2
            print(f"... {self.conversations} conversations done, {self.messages} messages judged", file=sys.stderr)


def replay(names: Sequence[str], settings: Settings, model: str | None, profile: str, *, as_json: bool) -> int:
    """Returns the exit status: 1 if anything could not be read."""
    progress, status = _Progress(), 0
    for saved in (saved for name in names for saved in files.read(name)):
        if isinstance(saved, files.Unreadable):
            print(one_line(f"loopbreak: {saved.where}: {saved.why}", 500), file=sys.stderr)
            status = 1
            continue
        policy, _ = settings.policy_for(model or saved.model, profile)
        stop = first_stop(saved.conversation, policy, progress.tick)
        progress.conversations += 1
        progress.stopped += stop is not None
        if as_json:
            print(json.dumps({"id": saved.id, "stopped_at": stop and stop.turn.at, "rule": stop and stop.rule}))
        else:
            _show(saved, stop, policy)
    if not as_json and progress.conversations > 1:
        print(f"{progress.stopped} of {progress.conversations} conversations would be stopped.")
    return status


def _show(saved: files.Saved, stop: Stop | None, policy: Policy) -> None:
    print(one_line(f"== {saved.id}" + (f" ({saved.model})" if saved.model else ""), 200))
    lines = skim.lines(saved.conversation.events, policy)
    shown = [line for line in lines if stop is None or line.at <= stop.turn.at]
    for line in shown:
        mark = f"= {line.like}" if line.like else "no news" if line.result is not None and not line.new else ""
        print(f"{line.step or '':>5} {mark:<8} {line.brief()}")
    if stop is None:
        print("No stop.\n")
        return
    verb = "Was stopped" if stop.recorded else "Would stop"
    print(one_line(f"{verb} at message {stop.turn.at} ({stop.rule}): {stop.reason}", 1000))
    later = sum(line.kind == "step" for line in lines[len(shown) :])
    print(f"Steps after that: {later}.\n" if later else "")
