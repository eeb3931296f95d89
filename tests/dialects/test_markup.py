import random

import pytest

from proxy.dialects import markup

PARTS = ["<invoke ", "</invoke>", "<tool_call>", "</tool_call>", "<function=", "</function>", "```", "`", "<", "ab "]
PARTS += ["\n", "\n```", "\n~~~"]


def blocks(fragments):
    scanner = markup.Scanner()
    return [block for fragment in fragments for block in scanner.feed(fragment)] + list(scanner.end())


@pytest.mark.parametrize("seed", range(5))
def test_blocks_do_not_depend_on_how_the_text_is_split(seed):
    pick = random.Random(seed)
    for _ in range(200):
        text = "".join(pick.choices(PARTS, k=12))
        found = blocks([text])

        assert blocks(text) == found
        assert all(text.startswith(block, at) for at, block in found)


@pytest.mark.parametrize(
    ("before", "quoted"),
    [
        ("```xml\n", True),
        ("Like this:\r\n   ~~~\r\n", True),
        ("````\n```\n", True),
        ("```\n```sh\n", True),
        ("```\n```", False),
        ("Fence it with ``` next time.\n", False),
        ("```\nprint('```')\n``` \r\n", False),
        ("````\n```\n`````\n", False),
        ("~~~\n```\n~~~\n", False),
        ("    ```\n", False),
    ],
)
def test_only_an_open_code_fence_quotes_a_block(before, quoted):
    block = '<invoke\n  name="ls"></invoke>'

    assert blocks(before + block) == ([] if quoted else [(len(before), block)])


def test_stripping_keeps_the_words_around_whole_and_unfinished_blocks():
    assert markup.stripped('One. <tool_call>{"a": 1}</tool_call> Two. <invoke name="x">') == "One.\n\nTwo."
