"""The cache of fingerprints is small, and never changes a verdict."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from proxy import detect
from proxy.config.policy import Policy
from proxy.conversation import Call, Step, Turn
from proxy.detect import prints
from tests.detect.runs import call, source

LENS = prints.lens_of(Policy())


@pytest.mark.parametrize(("written", "returned"), [(0, 0), (80, 0), (0, 80), (0, 1000)])
def test_the_cache_stays_near_its_capacity(monkeypatch, written, returned):
    monkeypatch.setattr(prints, "_CAPACITY", 300_000)
    cache, arguments, result = prints._Cache(), source("a", written), source("b", returned)
    tracemalloc.start()
    try:
        for n in range(60 if written or returned else 400):
            cache.get(call("write", path=f"{n}.py", content=arguments), f"{result}{n}", LENS)
        prints._read_call.cache_clear()
        used = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 100_000 < used < 400_000


@pytest.mark.parametrize("length", [100, 50_000])
def test_results_that_differ_only_in_the_middle_are_told_apart(length):
    one, other = (prints.step_print(Call("read", "{}"), "a" * length + mid + "z" * length, LENS) for mid in "xy")
    assert one.result.key != other.result.key


def test_two_threads_that_read_one_step_are_charged_once(monkeypatch):
    cache, both, read = prints._Cache(), Barrier(2), prints._read

    def together(*arguments):
        both.wait(30)
        return read(*arguments)

    monkeypatch.setattr(prints, "_read", together)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda _: cache.get(Call("read", "{}"), "some text", LENS), range(2)))

    (entry,) = cache.entries.values()
    assert cache.size == entry[-1]


@pytest.mark.parametrize("name", "abcdefgh")
def test_a_repeat_points_at_the_step_that_showed_most_of_it_whatever_the_hashes(name):
    most, some = source(f"{name}_one", 12), source(f"{name}_two", 10)
    results = {"cat a": most, "cat b": some, "cat a b": f"{most}\n{some}"}
    events = [Turn("", [Step(call("bash", command=command), result=result)]) for command, result in results.items()]

    assert [mark.like for mark in detect.marks(events, Policy())] == [None, None, 0]
