"""What must hold in front of a real model. Each check returns a line for the transcript, or raises."""

import http.client
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

import httpx

from proxy.breaker import wording
from tests.real.clients import FUNCTIONS, Api, History, Ran, Reply, Said
from tests.real.servers import MODEL, proxy

TASK = [Said("user", "What is the weather in Paris?")]
LOOP = [*TASK, *[Ran({"city": "Paris"}, "Error: no data")] * 5]
LOOPED_CALL = ("get_weather", {"city": "Paris"})
PERSON = Said("user", "The weather service is back. Try again.")
STOPPED = "[loopbreak] Stopped ("


class Failed(Exception):
    pass


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


def shown(reply: Reply) -> str:
    text = " ".join(reply.text.split())
    said = [repr(text if len(text) <= 70 else text[:69] + "…")] if text else []
    return " ".join([*said, *(f"{name}({json.dumps(arguments)})" for name, arguments in reply.calls)]) or "nothing"


class Route:
    """One API of one server: asked directly, and through a proxy with the default policy."""

    def __init__(self, api: Api, server: str, refusing: str) -> None:
        self.api, self.server, self.refusing = api, server, refusing
        self.refusal = ""
        self._direct: dict[str, Reply] = {}

    def direct(self, history: History) -> Reply:
        if repr(history) not in self._direct:
            self._direct[repr(history)] = self.api.ask(self.server, history, False)
        return self._direct[repr(history)]

    def refused(self) -> History:
        require(self.refusal, "needs the refusal from the check above")
        return [*LOOP, Said("assistant", self.refusal)]


def healthy_call(route: Route, stream: bool) -> str:
    direct, guarded = route.direct(TASK), route.api.ask(route.refusing, TASK, stream)
    require(direct.calls, f"the model made no call without the proxy either: {shown(direct)}")
    same = (guarded.text, guarded.calls, guarded.end) == (direct.text, direct.calls, direct.end)
    require(same, f"direct: {direct}, through the proxy: {guarded}")
    return f"{shown(guarded)}, as without the proxy"


def looped_call(route: Route, stream: bool) -> str:
    direct = route.direct(LOOP)
    require(direct.calls == [LOOPED_CALL], f"the model did not repeat the call without the proxy: {shown(direct)}")
    guarded = route.api.ask(route.refusing, LOOP, stream)
    require(STOPPED in guarded.text and not guarded.calls, f"not refused: {shown(guarded)}")
    require(guarded.end == route.api.end_of_turn, f"the refusal ended with {guarded.end}")
    route.refusal = guarded.text
    return shown(guarded)


def resent_refusal(route: Route, stream: bool) -> str:
    """A server takes an assistant message at the end for a prefill, and llama-server rejects two of them."""
    again = route.api.ask(route.refusing, route.refused(), stream)
    require(again.text.count(STOPPED) == 1 and not again.calls, f"the stop did not hold: {shown(again)}")
    require(again.prompt_tokens == 0, "the model was asked to continue the refusal")
    try:
        twice = route.api.ask(route.refusing, [*route.refused(), Said("assistant", again.text)], stream)
    except Exception as error:
        require(wording.CODE in str(error), f"two refusals at the end gave another error than ours: {error}")
        return f"the refusal again, then {wording.CODE}; the model is not asked"
    require(STOPPED in twice.text and twice.prompt_tokens == 0, f"the second stop did not hold: {shown(twice)}")
    return "the refusal again, twice; the model is not asked"


def healed_history(route: Route, stream: bool) -> str:
    history = [*route.refused(), PERSON]
    whole, healed = route.direct(history), route.api.ask(route.refusing, history, stream)
    require(STOPPED not in healed.text and (healed.text or healed.calls), f"no answer from the model: {shown(healed)}")
    sizes = f"prompt of {healed.prompt_tokens} tokens, from {whole.prompt_tokens}"
    require(0 < healed.prompt_tokens < whole.prompt_tokens, f"not healed: {sizes}")
    return f"{sizes}: {shown(healed)}"


def second_ask(route: Route, stream: bool, heal: bool = True) -> str:
    """With healing, the second ask leaves the loop out. Without, it ends in the refused call and our note."""
    # A proxy of its own: one that remembers recovering this history would heal it before the first ask.
    with proxy(route.server, mode="recover", heal=heal) as recovering:
        once, spliced = route.direct(LOOP), route.api.ask(recovering, LOOP, stream)
    require(LOOPED_CALL not in spliced.calls, "the looped call came through")
    # Had the template rejected the second ask, a bare refusal would be all that is left.
    answered = spliced.calls or spliced.text.partition(STOPPED)[0].strip()
    require(answered, f"nothing came of asking again: {shown(spliced)}")
    sizes = f"prompt of {spliced.prompt_tokens} tokens, after one of {once.prompt_tokens}"
    smallest_sum = once.prompt_tokens + (route.direct(TASK) if heal else once).prompt_tokens
    require(0 < spliced.prompt_tokens < smallest_sum, f"the usage is not that of one ask: {sizes}")
    return f"{sizes}: {shown(spliced)}"


def last_ask(route: Route, stream: bool) -> str:
    """Past a cap it is the only further ask. llama-server answers `tool_choice: none` with the call as text."""
    with proxy(route.server, mode="recover", heal=False, max_calls=len(LOOP) - len(TASK)) as recovering:
        once, stopped = route.direct(LOOP), route.api.ask(recovering, LOOP, stream)
    require(STOPPED in stopped.text and not stopped.calls, f"not refused: {shown(stopped)}")
    require("<tool_call>" not in stopped.text, f"call markup came through: {stopped.text}")
    sizes = f"prompt of {stopped.prompt_tokens} tokens, after one of {once.prompt_tokens}"
    require(stopped.prompt_tokens > once.prompt_tokens, f"the ask was rejected, or lost its tools: {sizes}")
    return f"{sizes}: {shown(stopped)}"


def hang_up(route: Route, stream: bool) -> str:
    def busy() -> bool:
        return any(
            slot["is_processing"] for slot in httpx.get(f"{route.server}/slots", trust_env=False, timeout=60).json()
        )

    # With `ignore_eos`, nothing but a hang-up ends this reply in time.
    body = {"model": MODEL, "messages": [{"role": "user", "content": "Tell a long story."}], "tools": FUNCTIONS}
    body |= {"stream": stream, "ignore_eos": True, "max_tokens": 3000}
    client = http.client.HTTPConnection(urlsplit(route.refusing).netloc)
    try:
        client.request("POST", route.api.route, json.dumps(body), {"Content-Type": "application/json"})
        time.sleep(2)
        require(busy(), "the slot was not busy before the client hung up")
    finally:
        client.close()
    # llama-server looks for a hang-up after each quiet second, and polling it would leave none quiet.
    time.sleep(2.5)
    require(not busy(), "the slot was still busy 2.5 s after the client hung up")
    return "slot busy before, and free 2.5 s after"


@dataclass(frozen=True)
class Check:
    name: str
    run: Callable[[Route, bool], str]
    only: str | None = None  # the one API that it applies to


CHECKS = [
    Check("healthy call", healthy_call),
    Check("looped call", looped_call),
    Check("resent refusal", resent_refusal),
    Check("healed history", healed_history),
    Check("second ask", second_ask),
    Check("nudged ask", partial(second_ask, heal=False)),
    Check("last ask", last_ask),
    Check("hang-up", hang_up, only="chat"),
]
