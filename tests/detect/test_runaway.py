"""Runaway replies are cut early, repetitive work is not, and the way a stream is split never matters."""

import base64
import json
import pickle
import random
from collections.abc import Callable
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.detect.runaway import BLOCK, NOTE, Kind, Watcher, shorten

KINDS: tuple[Kind, ...] = ("reasoning", "text", "arguments")
INTRO = "The import fails only on the build machine, which points at its environment.\n"
OUTRO = "Finally: pinning the older wheel fixed everything."
LINE = "Wait, maybe the path is wrong. Let me look at it once more.\n"


def nowhere(passage: str) -> bool:
    return False


def cut_at(kind: Kind, text: str, source: Callable[[str], bool] = nowhere, size: int = 4) -> int | None:
    """How many characters had been fed when the watcher fired."""
    watcher = Watcher(kind, source)
    return next((at + size for at in range(0, len(text), size) if watcher.feed(text[at : at + size])), None)


def written(kind: Kind, text: str) -> str:
    return json.dumps({"path": "out.txt", "content": text}) if kind == "arguments" else text


def rows(count: int, row: Callable[[int, random.Random], str]) -> str:
    rng = random.Random(count)
    return "".join(row(n, rng) for n in range(1, count + 1))


def name(rng: random.Random) -> str:
    return "".join(rng.choice("bdgklmnprst") + rng.choice("aeiou") for _ in range(3))


def essay(sentences: int) -> str:
    return rows(sentences, lambda _, rng: f"The {name(rng)} of a {name(rng)} {name(rng)} is {name(rng)}. ")


def drift(*slots: str) -> str:
    return rows(400, lambda _, rng: "".join(rng.choice(slot.split("|")) for slot in slots))


LOOPS = {
    "a line": LINE * 400,
    "no newlines": "I should check the lock file again. " * 600,
    "one word": "the " * 5000,
    "no spaces": "letmecheckthisonemoretimebeforeianswer" * 600,
    "capitals": "I AM SORRY. " * 2000,
    "one mark": "!" * 20_000,
    "blank lines": "\n" * 20_000,
    "emoji": "\U0001f680\u2728" * 5000,
    "with code in it": "Let me re-read `load_config()` in app/config.py (line 12) to be sure.\n" * 300,
    "chinese": "等一下。我需要再检查一遍这个文件的内容。" * 600,
    "russian": "Подождите, нужно ещё раз проверить файл. " * 600,
    "a counter": rows(400, lambda n, _: f"Attempt {n} of 500: that did not work, so I will try again.\n"),
    "a chinese counter": rows(600, lambda n, _: f"第{n}次尝试失败了。我再检查一遍配置文件。"),
    "shuffled sentences": drift("Let me check. |Hmm, that is odd. |Wait, no. |I will run it again. |Yes, do that. "),
    "drifting words": drift(
        "Hmm, |Well, |Actually, |Right, |On reflection, ",
        "the cache |the index |that stale entry |the old record ",
        "must be |seems |is probably |could be ",
        "broken. |at fault. |corrupt. |to blame. ",
        "I should |Let me |I need to |Time to ",
        "clear |rebuild |drop |refresh ",
        "it.\n|it now.\n|it first.\n|the whole thing.\n",
    ),
    "drifting bullets": drift("*   ", "*Wait*, |*Okay*, ", "I'll use `ls`.\n    |I'll read the file.\n    |go.\n    "),
    "drifting numbers": drift("Hmm, |Wait, ", "line 7 |line 31 |line 12 ", "is the cause.\n|looks fine to me.\n"),
    "drifting russian": drift("Итак, |Ладно, ", "проблема в |дело в ", "кэше. |индексе. ", "Проверю.\n|Исправлю.\n"),
    "drifting chinese": drift(
        "好的|那么|等等", "问题在于|原因是|可能是", "缓存。|索引。|配置。", "我来|让我", "修复。|检查。"
    ),
}

WORK = {
    "table": rows(400, lambda n, rng: f"| {name(rng):20} | no    | no    | yes   |\n"),
    "table of counters": rows(800, lambda n, _: f"| {n} | item {n} | pending | none |\n"),
    "blank rows": "|      |      |      |\n" * 300,
    "csv": rows(9000, lambda n, rng: f"{n},{rng.choice(['red', 'green'])},{rng.random():.4f}\n"),
    "base64": base64.b64encode(random.Random(1).randbytes(30_000)).decode(),
    "blank image": base64.b64encode(b"BM6" + bytes(9000)).decode(),
    "wrapped blank image": base64.encodebytes(b"BM6" + bytes(9000)).decode(),
    "red image": base64.b64encode(b"\xff\0\0\xff" * 2000).decode(),
    "zeros": json.dumps([[0] * 64] * 64),
    "nulls": json.dumps([None] * 2000),
    "bytes": ("0x00, " * 12 + "\n") * 150,
    "counting": rows(5000, lambda n, _: f"{n}\n"),
    "list": rows(300, lambda n, rng: f"{n}. Review the {name(rng)} module with its owner before the next release.\n"),
    "sentences with data": rows(400, lambda _, rng: f"The order weighs {rng.randrange(90)} kg and is on its way. "),
    "log": rows(900, lambda n, _: f"2025-03-01 10:{n // 60:02}:{n % 60:02} INFO Health check passed.\n"),
    "art": ("#" + " " * 78 + "#\n") * 100,
    "song": rows(
        8, lambda n, _: essay(n + 3) + "\nRow on, row on, the night is long,\nand we are far from home.\n" * 4
    ),
    "countdown song": rows(99, lambda n, _: f"{100 - n} green bottles are hanging on the wall, and one falls down.\n"),
    "puzzle moves": rows(511, lambda n, _: f"Move disk {(n & -n).bit_length()} to the next free peg.\n"),
    "tests": rows(300, lambda n, _: f'def test_{n}():\n    """It parses."""\n    assert parse("{n}") == {n}\n\n'),
    "switch": rows(500, lambda n, _: f"    case {n}:\n        return handle(state, {n});\n"),
    "sql": rows(800, lambda n, _: f"INSERT INTO users (id, name, active) VALUES ({n}, 'user{n}', true);\n"),
    "json": json.dumps([{"id": n, "note": "Nothing to report.", "tags": []} for n in range(800)], indent=2),
    "yaml": rows(900, lambda n, _: f"- id: {n}\n  role: guest\n  enabled: true\n"),
    "equal rows": "| TBD | TBD | TBD |\n" * 500,
    "messages in a csv": rows(900, lambda n, _: f"{n},The service is busy. Please try again in a moment.\n"),
    "survey": rows(1500, lambda _, rng: f"{rng.choice(['north', 'south'])},{rng.choice(['Yes', 'No', 'Maybe'])}\n"),
    "records in prose": rows(365, lambda n, rng: f"Day {n}: practise {rng.choice(['scales', 'songs'])} and rest.\n"),
    "grey image": base64.b64encode(b"\x9a" * 6000).decode(),
    "three drafts": essay(120) * 3,
}
# In reasoning these are loops.
OUTPUT = {
    "numbered list": rows(300, lambda n, _: f"{n}. Check that shelf {n} is stocked and labelled.\n"),
    "numbered lines": rows(400, lambda n, _: f"Line {n}: the quick brown fox jumps over the lazy dog.\n"),
    "placeholder text": "Lorem ipsum dolor sit amet, consectetur adipiscing elit.\n" * 200,
    "bare log": rows(300, lambda n, _: f"INFO The worker has finished job {n} without errors.\n"),
    "fenced sentences": "```\n" + rows(300, lambda n, _: f"This is line {n} of the sample file.\n") + "```",
    "equal lines of code": '    results.append({"status": "ok", "retries": 0})\n' * 100,
    "every combination": "".join(
        f"- A {who} may {what} any {thing}.\n"
        for who, what, thing in product(
            ["guest", "clerk", "driver", "manager"], ["read", "edit", "share", "delete"], essay(5).split()
        )
    ),
}


@pytest.mark.parametrize("kind", ["reasoning", "text"])
@pytest.mark.parametrize("loop", LOOPS)
def test_a_short_loop_is_cut_within_a_thousand_tokens(kind: Kind, loop: str) -> None:
    at = cut_at(kind, INTRO + LOOPS[loop])
    assert at is not None
    assert 2500 < len(LOOPS[loop][: at - len(INTRO)].encode()) < 4700


@pytest.mark.parametrize("unit", ["Wait, let me check that again. ", "等等。让我再检查一下。", "\U0001f600"])
@pytest.mark.parametrize("sentences", [0, 7, 60])
def test_reading_in_batches_delays_no_cut(unit: str, sentences: int) -> None:
    text = essay(sentences) + unit * 4000
    cut = cut_at("reasoning", text, size=1)

    assert cut and Watcher("reasoning", nowhere).feed(text[: cut - BLOCK]) is None


def test_the_verdict_is_checkable_and_stays() -> None:
    watcher = Watcher("reasoning", nowhere)
    verdict = watcher.feed(LINE * 100)
    assert verdict is not None
    assert verdict.rule == "runaway"
    assert verdict.reason == (
        "The last 3,072 characters of the reply's reasoning repeat earlier ones, with next to no new words."
    )
    assert watcher.feed(essay(50)) is verdict


@pytest.mark.parametrize("loop", ["a line", "drifting words"])
def test_long_reasoning_in_few_words_passes_and_does_not_delay_the_cut(loop: str) -> None:
    vocabulary = essay(40).split()
    reasoning = rows(12_000, lambda _, rng: rng.choice(vocabulary[1::7] + vocabulary[4::7] + vocabulary[5::7]) + ". ")
    at = cut_at("reasoning", reasoning[:25_000] + LOOPS[loop])
    assert at is not None
    assert 27_000 < at < 30_000


def test_the_odd_new_word_does_not_save_looping_reasoning() -> None:
    assert cut_at("reasoning", rows(25, lambda _, rng: f"{LINE * 6}It is {name(rng)}.\n")) is not None


@pytest.mark.parametrize("sentences", [20, 100, 400])
def test_a_long_passage_is_cut_after_a_few_copies(sentences: int) -> None:
    passage = essay(sentences)
    at = cut_at("text", passage * 12)
    assert at is not None
    assert 4 < at / len(passage) < 7


@pytest.mark.parametrize(
    ("unit", "limit"),
    [("# or maybe not\n", 5000), ("echo done && ", 5000), ("\n", 5000), ("再检查一遍。", 10_000), (LINE, 9000)],
)
def test_degenerate_arguments_are_cut(unit: str, limit: int) -> None:
    at = cut_at("arguments", written("arguments", INTRO + unit * 5000))
    assert at is not None
    assert at < limit


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("work", WORK)
def test_repetitive_work_passes(kind: Kind, work: str) -> None:
    assert Watcher(kind, nowhere).feed(written(kind, INTRO + WORK[work])) is None


@pytest.mark.parametrize("kind", ["text", "arguments"])
@pytest.mark.parametrize("output", OUTPUT)
def test_repetitive_output_passes(kind: Kind, output: str) -> None:
    assert Watcher(kind, nowhere).feed(written(kind, INTRO + OUTPUT[output])) is None


@pytest.mark.parametrize("kind", ["text", "arguments"])
@pytest.mark.parametrize(
    ("prompt", "copies"),
    [(f"Fill a page with this: {LINE}", 1000), ("Give me 200 identical lines.", 200), ("Say something 150 times", 150)],
)
def test_what_was_asked_for_passes_but_not_for_ever(kind: Kind, prompt: str, copies: int) -> None:
    assert cut_at(kind, written(kind, LINE * copies)) is not None
    assert cut_at(kind, written(kind, LINE * copies), prompt.__contains__) is None
    assert cut_at(kind, written(kind, LINE * 1200), prompt.__contains__) is not None


def test_quoting_the_prompt_does_not_excuse_a_loop() -> None:
    prompt = "Why does the nightly export skip the last row?"
    assert cut_at("text", f"{prompt} Let me think about it.\n" * 70, prompt.__contains__) is not None


def test_a_line_from_the_history_excuses_less_in_reasoning() -> None:
    assert cut_at("reasoning", LINE * 200, LINE.__contains__) is None
    assert cut_at("reasoning", LINE * 300, LINE.__contains__) is not None


def test_the_source_is_asked_rarely() -> None:
    asked: list[str] = []
    cut_at("text", essay(500) + LINE * 900, lambda passage: asked.append(passage) is None)
    assert asked == ["Let me look at it once more", "Wait, maybe the path is wrong"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("unit", ["A", "0, ", "| | |\n", "f({n});\n", "{n}\n", "- Check item {n} once more.\n"])
def test_anything_endless_is_cut_and_can_be_shortened(kind: Kind, unit: str) -> None:
    text = rows(40_000, lambda n, _: unit.format(n=n))
    at = cut_at(kind, text, size=256)
    assert at is not None
    assert at < 150_000
    assert len(shorten(text[:at])) < 1000


def test_memory_does_not_grow() -> None:
    watcher, text = Watcher("text", nowhere), essay(8000)
    sizes = []
    for at in range(0, 4 * 65_536, 65_536):
        assert watcher.feed(text[at : at + 65_536]) is None
        sizes.append(len(pickle.dumps(watcher)))
    assert max(sizes) < 1.3 * sizes[0]


@pytest.mark.parametrize("loop", [LINE, essay(40)])
def test_a_late_loop_is_cut_at_one_place_however_the_stream_is_split(loop: str) -> None:
    healthy = essay(4000)
    text = healthy + loop * (60_000 // len(loop))
    verdicts = set()
    for size in (61, 5000, len(text)):
        watcher = Watcher("text", nowhere)
        found = [watcher.feed(text[at : at + size]) for at in range(0, len(text), size)]
        assert found[-1] and not any(found[: len(healthy) // size])
        verdicts.add(found[-1])
    assert len(verdicts) == 1


@pytest.mark.parametrize("passage", [LINE, "Hmm. ", "再检查一遍。", essay(60)])
def test_shorten_keeps_one_copy_and_what_is_around_it(passage: str) -> None:
    text = f"{INTRO}>{passage * (20_000 // len(passage))}{OUTRO}"
    assert shorten(text) == f"{INTRO}>{passage}{NOTE}{OUTRO}"


@pytest.mark.parametrize("loop", LOOPS)
def test_shorten_reduces_every_loop(loop: str) -> None:
    short = shorten(f"{INTRO}{LOOPS[loop]}\n{OUTRO}")
    assert short.startswith(INTRO)
    assert short.endswith(OUTRO)
    assert short.count(NOTE) == 1
    assert len(short) < 1200
    assert shorten(short) == short


def test_shorten_handles_each_runaway() -> None:
    text = f">{LINE * 90}{OUTRO}>{'Hmm. ' * 900}Done"
    assert shorten(text) == f">{LINE}{NOTE}{OUTRO}>Hmm. {NOTE}Done"


@pytest.mark.parametrize("work", WORK)
def test_shorten_leaves_work_alone(work: str) -> None:
    assert shorten(WORK[work]) == WORK[work]


@pytest.mark.parametrize("output", ["numbered list", "numbered lines", "fenced sentences", "every combination"])
def test_shorten_leaves_an_answer_that_would_be_a_loop_in_reasoning(output: str) -> None:
    assert shorten(OUTPUT[output]) == OUTPUT[output]


def test_shorten_reduces_such_reasoning_if_it_was_cut() -> None:
    text = OUTPUT["numbered lines"]
    assert shorten(text[: cut_at("reasoning", text)]) == text.splitlines(keepends=True)[0] + NOTE


pieces = st.sampled_from([*'a \n.7`"\\検\ud800', "\\n", "\\u68c0", "\\ud83d", "```", "{n}", "so it goes ", LINE])
passages = st.lists(pieces, min_size=1, max_size=12).map("".join)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.sampled_from(KINDS), passages, passages, st.integers(1, 700))
def test_splitting_never_matters_and_what_was_cut_is_shortened(kind: Kind, intro: str, unit: str, size: int) -> None:
    text = intro + rows(12_000 // len(unit), lambda n, _: unit.replace("{n}", str(n)))
    watcher = Watcher(kind, nowhere)
    verdicts = [watcher.feed(text[at : at + size]) for at in range(0, len(text), size)]
    assert verdicts[-1] == Watcher(kind, nowhere).feed(text)
    if verdicts[-1]:
        cut = text[: (verdicts.index(verdicts[-1]) + 1) * size]
        assert len(shorten(cut)) < len(cut) / 2
