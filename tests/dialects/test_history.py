"""Rewriting a message's words takes whatever else the message holds."""

import pytest

from proxy.dialects.history import rewritten


def test_ollamas_second_copy_of_the_reasoning_is_rewritten_too():
    item = {"summary": [{"type": "summary_text", "text": "hm"}], "encrypted_content": "hm"}

    assert rewritten(item, str.upper) == {
        "summary": [{"type": "summary_text", "text": "HM"}],
        "encrypted_content": "HM",
    }


@pytest.mark.parametrize("summary", [None, True, 1.5, [], [None], [7], [{}], {}])
def test_opaque_reasoning_is_kept_beside_any_summary(summary):
    item = {"summary": summary, "encrypted_content": "opaque"}

    assert rewritten(item, str.upper) == item
