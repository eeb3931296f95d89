"""One function for each measure. Each returns its figures by name."""

import asyncio
import itertools
import statistics
import time

import orjson

from bench.speed import load, traffic
from bench.speed.proxies import MOCK, Running

_SETTLE = 1.3  # seconds, in which the proxy writes the last requests to its state folder
_tasks = (f"module {number}" for number in itertools.count())


async def _replies_have(events: int, pace: float = 0) -> None:
    await load.once(MOCK, b"", f"/set/{events}/{pace}")


async def _in_turn(proxy: Running, requests: list[tuple[bytes, bytes]]) -> tuple[list[load.Reply], float]:
    """The replies, and the proxy's CPU seconds for each, of which the first few only warm it up."""
    replies = []
    with await load.connect(proxy.port) as connection:

        async def ask(body: bytes, calls: bytes) -> load.Reply:
            if calls:
                await load.once(MOCK, calls, "/calls")
            return await connection.ask(body)

        for request in requests[:4]:
            await ask(*request)
        await asyncio.sleep(_SETTLE)
        before = proxy.cpu()
        for request in requests[4:]:
            replies.append(await ask(*request))
            await asyncio.sleep(0.003)  # so that work which follows a reply is not charged to the next one's wait
        await asyncio.sleep(_SETTLE)
        spent = proxy.cpu() - before
    assert all(reply.finished for reply in replies), replies[0].body
    return replies, spent / len(replies)


async def idle(proxy: Running) -> dict:
    await asyncio.sleep(2)
    return {"idle_mb": proxy.megabytes(), "startup_s": proxy.startup}


async def small(proxy: Running) -> dict:
    """The reply's end comes 5 ms after its first token, as no model sends both at once."""
    await _replies_have(1, 0.005)
    replies, cpu = await _in_turn(proxy, [(traffic.history(next(_tasks), 0), b"") for _ in range(304)])
    word = traffic.tokens()[0].encode()
    firsts = [next(t for t, part in zip(r.times, r.parts, strict=True) if word in part) - r.sent for r in replies]
    return {"first_token_ms": statistics.median(firsts) * 1e3, "cpu_2kb_ms": cpu * 1e3}


async def medium(proxy: Running) -> dict:
    await _replies_have(4)
    return {"cpu_400kb_ms": (await _in_turn(proxy, traffic.growing(next(_tasks), 400_000, 44)))[1] * 1e3}


async def large(proxy: Running) -> dict:
    requests = traffic.growing(next(_tasks), 4_000_000, 24)
    await _replies_have(4)
    _, cpu = await _in_turn(proxy, requests)
    before = time.process_time()
    for body, _ in requests:
        orjson.loads(body)
    return {"cpu_4mb_ms": cpu * 1e3, "orjson_4mb_ms": (time.process_time() - before) / len(requests) * 1e3}


async def shapes(proxy: Running) -> dict:
    """Each kind of history at its usual size and at ten times that, from two agents that take turns."""
    await _replies_have(4)
    figures = {}
    for shape, (_, usual) in traffic.SHAPES.items():
        for times in (1, 10) if usual else ():
            runs = [traffic.growing(next(_tasks), usual * times, 8, shape) for _ in range(2)]
            requests = [request for pair in zip(*runs, strict=True) for request in pair]
            figures[f"cpu_{shape}_{usual * times // 1000}kb_ms"] = (await _in_turn(proxy, requests))[1] * 1e3
    return figures


async def tiny_steps(proxy: Running) -> dict:
    await _replies_have(4)
    ((body, _),) = traffic.growing(next(_tasks), 95_000_000, 1, "tiny")
    assert (await load.once(proxy.port, body)).status == 200
    return {"tiny_steps_mb": proxy.megabytes("VmHWM")}


async def _streams(proxy: Running, count: int, events: int, pace: float, spread: float) -> list[load.Reply]:
    async def stream(number: int) -> load.Reply:
        body = traffic.history(next(_tasks), 0)
        await asyncio.sleep(spread * number / count)
        return await load.once(proxy.port, body)

    await _replies_have(events, pace)
    tasks = [asyncio.create_task(stream(number)) for number in range(count)]
    done, late = await asyncio.wait(tasks, timeout=events * pace + 30)
    for task in late:
        task.cancel()
    expected = "".join(traffic.tokens()[:events])
    replies = [task.result() for task in done if not task.exception()]
    return [reply for reply in replies if reply.finished and reply.text == expected]


async def events(proxy: Running) -> dict:
    """32 streams of 50 tokens a second, out of step with each other. Their requests' cost is included."""
    before = proxy.cpu()
    replies = await _streams(proxy, 32, 500, 0.02, spread=0.1)
    assert len(replies) == 32
    return {"event_us": (proxy.cpu() - before) / (32 * 500) * 1e6}


async def crowd(proxy: Running) -> dict:
    """1,000 streams of 4 tokens a second for 10 s."""
    intact = await _streams(proxy, 1000, 40, 0.25, spread=1)
    return {"crowd_intact": len(intact), "crowd_mb": proxy.megabytes("VmHWM")}


async def _worst_gap(proxy: Running, bodies: list[bytes]) -> float:
    """Only the mock's first word of each other reply is awaited, or the whole of a huge event."""
    streams = asyncio.create_task(_streams(proxy, 4, 600, 0.01, spread=0.01))
    for body in bodies:
        await asyncio.sleep(0.5)
        with await load.connect(proxy.port) as connection:
            connection.ask(body)
            while (b"huge" in body[:20] or not connection.reply.parts) and not connection.done.done():  # noqa: ASYNC110
                await asyncio.sleep(0.01)
    return max(b - a for reply in await streams for a, b in itertools.pairwise(reply.times)) * 1e3


async def gap(proxy: Running) -> dict:
    """The longest silence in streams of 100 tokens a second, beside huge histories or replies of one huge event."""
    loads = {
        f"gap_{size}mb_ms": [body for body, _ in traffic.growing(next(_tasks), size * 1_000_000, 3)] for size in (4, 40)
    }
    loads["gap_15mb_event_ms"] = [traffic.history(next(_tasks), 0).replace(b'"mock"', b'"huge"') for _ in range(3)]
    return {name: await _worst_gap(proxy, bodies) for name, bodies in loads.items()}


async def soak(proxy: Running, total: int) -> list[tuple[int, float, int]]:
    """Memory and descriptors after each tenth of a mix of healthy, looping, unreadable and abandoned requests."""

    async def client(count: int) -> None:
        with await load.connect(proxy.port) as connection:
            for _ in range(count // 10):
                task = next(_tasks)
                for steps in range(5):
                    assert (await connection.ask(traffic.history(task, steps, stream=steps != 3))).status == 200
                assert b"[loopbreak] Stopped" in (await connection.ask(traffic.history(task, 4, looping=5))).body
                assert (await connection.ask(b'{"messages": [null')).status == 200
                for path in ("/v1/models", "/_loopbreak/health"):
                    assert (await connection.ask(b"", path)).status == 200
                with await load.connect(proxy.port) as leaving:
                    leaving.ask(traffic.history(task, 2))
                    await asyncio.sleep(0.001)

    await _replies_have(8)
    samples = []
    for tenth in range(1, 11):
        await asyncio.gather(*(client(total // 100) for _ in range(10)))
        await asyncio.sleep(0.3)
        samples.append((total * tenth // 10, proxy.megabytes(), proxy.process.num_fds()))
    return samples
