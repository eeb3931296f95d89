"""The cache of fingerprints is small, and never changes a verdict."""

import tracemalloc

import pytest

from proxy.conversation import Call
from proxy.detect import prints
from proxy.policy import Policy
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
