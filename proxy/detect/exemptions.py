"""`exempt_tools`: an entry names tools, as `browser_*` does, or some of their calls, as `bash(grep -r rate*)` does."""

import glob
import json
from fnmatch import fnmatchcase

from proxy.config.policy import Policy, matches
from proxy.conversation import Call
from proxy.detect.calls import command_in

# An entry for a longer call names only its beginning.
_LONGEST = 200


def is_exempt(call: Call, policy: Policy) -> bool:
    for entry in policy.exempt_tools:
        tool, bracket, pattern = entry.strip().partition("(")
        if matches(call.name, tool.strip()):
            pattern = " ".join(pattern.removesuffix(")").split())
            if not bracket or any(fnmatchcase(text, pattern) for text in _subjects(call)):
                return True
    return False


def exemption_for(call: Call) -> str:
    """The narrowest entry that exempts the call."""
    text = _subjects(call)[0]
    pattern = glob.escape(text[:_LONGEST]) + "*" * (len(text) > _LONGEST)
    return f"{glob.escape(call.name).replace('(', '?')}({pattern})"


def _subjects(call: Call) -> list[str]:
    """What a pattern may match: a shell's command, or else all the arguments' values in a row, or any one of them."""
    try:
        fields = json.loads(call.arguments or "{}")
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        texts = [call.arguments]
    elif (command := command_in(fields)) is not None:
        texts = [command]
    else:
        values = [fields[key] for key in sorted(fields)]
        texts = [value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values]
        texts.insert(0, " ".join(texts))
    return [" ".join(text.split()) for text in texts]
