"""What a result says: which result it is, its wording, and whether it reports a failure or a wait.

The word lists here make a stop earlier, or a wait longer. A loop in words that they lack still ends at the bound.
"""

import re
from dataclasses import dataclass

from proxy.detect import languages
from proxy.detect.calls import CallFacts, Effect
from proxy.detect.noise import FEW, encoded, key_of, quiet
from proxy.detect.pairs import WORD, wording

# Up to this length, a result is an acknowledgement, an error or an empty answer more often than content.
SHORT = 240


@dataclass(slots=True)
class ResultFacts:
    text: str  # without noise
    key: str
    same: int  # equal too when the lines were shuffled, or a number in a short error changed
    template: int  # equal too, in a short result, when any numbers or words of the call differ
    layout: tuple[int, int]  # its brackets and quotes, and its number of lines and records
    wording: bytes
    times: bool  # it gives a duration
    lists: bool  # it is a page of records
    failed: bool
    absent: bool  # the failure is only that something is not there, which can be the answer
    declines: bool  # it only says that there was nothing to find, or that nothing was done
    blank: bool  # it holds an empty answer
    confirms: bool  # it is what an action that worked answers, so it says nothing of progress however often it comes
    running: bool  # a job is under way, by itself or a batch with each call
    ended: bool


_EXIT = re.compile(r"(?:exit(?:ed)?[ _]?(?:with )?(?:exit )?(?:code|status)|return_?code)\W{1,4}?(-?[0-9]+)")
# A field that has room for an error, and holds none.
_NO_ERROR = re.compile(
    r"""(?:err|fail|exception)\w*\\?['"]?[:=] ?(?:null|none|false|0\b|\\?['"]\\?['"]|\[\]|\{\})"""
    r"|failed \w+s: +(?:0\b|~)"
)
_OPENING = re.compile(
    r"(?:error|exception|failure|fatal)(?:>|\\?['\"]?:| (?:[a-z]+ing|in|:)\b)"
    r"|^\W{0,3}(?:error|failed|invalid|unknown|cannot|could not|unable|blocked|malformed|usage:|traceback)"
    r"|(?:success|ok)\\?['\"]: ?false|status\\?['\"]: ?\\?['\"](?:error|fail)|http(?:/1\.1)? [45][0-9][0-9]"
    r"|(?:status|code)\\?['\"]: ?(?:4[0-2][0-9]|50[0-4])\b| is (?:incorrect|invalid)"
)
_FOREIGN_FAILURE = re.compile(languages.FAILED)
_ANYWHERE = re.compile(
    r"not found|no such file|not exist|permission denied|syntax error|timed out|unrecognized|connection refused"
    r"|unavailable tool|is_?error\\?\": ?true|(?<!\b0 )failed\b(?!\W{1,3}0)|[1-9] failing|[a-z]error: "
)
_ABSENT = re.compile(r"not found|no such|not exist|\b404\b|no (?:output|match|result)|" + languages.ABSENT)
NOTHING = re.compile(
    r"\bno (?:[a-z]+ ){0,3}(?:results?|match|data\b|records?|information|answer|hits|changes to|replacement)"
    r"|nothing (?:\w+ )?(?:found|happen)|\b(?:can|could|did)(?:n?'t| ?not)\b|unable to|reject|refus|denied|not allowed"
    r"|(?:reached|exceeded) (?:the |its )?max|limit (?:reached|exceeded)|end of file|out of range|captcha|"
    + languages.ABSENT
)
_BLANK = re.compile(r"^$|\[\]|\{\}|\b(?:no|none|null|nothing|empty)\b")
_DONE = re.compile(r"succe|\bok\b|\bdone\b|\btrue\b|no output|empty|\bsent\b|written|wrote|[a-z]{2}ed\b")
_SUCCEEDED = re.compile(r"successfully|has been (?:updated|edited)|edit applied")
_RUNNING = re.compile(
    r"\b(?:running|pending|queued|in.queue|(?:in_?)?progress|processing|building|starting|waiting|provisioning|deploying"
    r"|[a-z]{0,9}creating|initiali[sz]ing|(?:down|up)?loading|installing|compiling|syncing|busy"
    r"|not (?:yet|ready|finished|done)|no new output|eta)\b(?![-./][a-z])|~ (?:remaining|left)"
    r"|\b(?:status|state|phase)\W{1,6}(?!miss|fail|pass|warn|noth|exist)[a-z_]{3,20}ing\b"
    r"|(?:done|ready|finished|completed?)\W{1,5}false|" + languages.RUNNING
)
_STATUS = re.compile(r"status|state|phase|still |process running|no new output|\[running|状态|状態|estado")
# Source code speaks of what is running or pending, as a to-do list does, and no job changes either.
_NO_JOB = re.compile(r"\.(?:py|[jt]sx?|go|rs|java|kt|rb|php|c|cpp|cs|h|swift|vue)(?![\w.])|[Tt]odo")
_ENDED = re.compile(r"exited|finished|completed|killed|terminated|no more|[#$]$")
# More is left, or a round number was removed, which cannot have been removed before.
_MORE = re.compile(r"(?:has_?more|more_\w{1,12})\W{1,5}true|(?<!no )\bmore (?:\w+ )?(?:remain|left)")
_ROUND_COUNT = re.compile(r"(?!.*(?:status|code|http)\W{1,4}200)[^1-9]*([1-9][0-9,]*0)\b[^1-9]*")
_LISTING = re.compile(r"\[\s{0,20}[{\"]")
_MEASURED = re.compile(r"%|[0-9] ?(?:/|of) ?[0-9]|remaining|left\b|page")
_NOT_LAYOUT = bytes(byte for byte in range(256) if byte not in b'"[]{}()<>')


def _failed(text: str, ends: str, call: CallFacts) -> bool:
    code = _EXIT.search(ends) if "exit" in ends or "return" in ends else None
    if code and code[1] not in ("0", "-1"):
        return True
    if call.effect is Effect.LOOKS and (len(text) > 2 * SHORT or code or text.count("\n") > 5):
        return False  # logs and source code are full of the word "error"
    if call.target and not call.shell and _SUCCEEDED.search(ends, 0, 120):
        return False  # an editor may list the errors that are left in the file
    said = _ANYWHERE.search(ends) or _OPENING.search(ends, 0, 120)
    return bool(said or (len(text) <= SHORT and _FOREIGN_FAILURE.search(ends, 0, 80)))


def _absent(text: str, ends: str) -> bool:
    if _ABSENT.search(ends):
        return "command not" not in ends
    # This is how grep and test say no.
    code = _EXIT.search(ends)
    return bool(code and code[1] == "1" and len(text) <= SHORT and not _OPENING.search(ends) and "fail" not in ends)


def _declines(text: str, ends: str, call: CallFacts) -> bool:
    found = len(text) <= SHORT and not call.silent and not _SUCCEEDED.search(ends) and NOTHING.search(ends)
    # "Invoice rejected" is what `reject_invoice` is for.
    return bool(found and found[0] not in call.name.lower())


def _confirms(text: str, ends: str, call: CallFacts) -> bool:
    if call.effect is Effect.LOOKS or text == "[]":
        return False
    if not call.shell:
        return len(text) <= SHORT or bool(call.target) or (len(text) <= 4 * SHORT and "ucce" in text)
    if call.silent or any(value.strip() in text for value in call.values if len(value) > 8):
        return True
    # A shell that shows the same output whatever is typed is stuck. A command that worked says so, or says nothing.
    return len(text) <= 2 * SHORT and bool(len(text.split()) <= 3 or _EXIT.search(ends) or _DONE.search(ends))


def _running(text: str, ends: str, call: CallFacts) -> bool:
    if call.effect is Effect.CHANGES or len(text) > 4 * SHORT or not _RUNNING.search(ends) or ends.endswith(" ok"):
        return False
    if call.effect is Effect.LOOKS and _NO_JOB.search(" ".join(call.values)) and len(text) > SHORT // 2:
        return False
    # Longer output may only mention running something.
    return not _NO_JOB.search(call.name) and (len(text) <= SHORT // 2 or _STATUS.search(ends) is not None)


def _works_off(text: str, ends: str, call: CallFacts) -> bool:
    """Whether an action says that it got through one batch of several."""
    if call.effect is Effect.LOOKS or call.target or len(text) > SHORT or _LISTING.search(text):
        return False
    count, asked = _ROUND_COUNT.fullmatch(ends), " ".join((ends, call.name, *call.values)).lower()
    return bool(_MORE.search(ends) or (count and re.search(f"limit {count[1]}|delet|purg|prun|remov|archiv", asked)))


def read_result(raw: str, call: CallFacts, volatile: tuple[str, ...]) -> ResultFacts:
    """`raw` is clipped."""
    text, clocks = quiet(raw, volatile, keep_ids=call.draws)
    # What only echoes the call says nothing: neither news, nor that something failed.
    head = text[: 2 * SHORT]
    for value in call.values:
        head = head.replace(value.strip() or value, " ")
    own = head + text[2 * SHORT :]
    ends = _NO_ERROR.sub("", (own if len(own) <= 300 else f"{own[:150]}\n{own[-150:]}").lower().strip())
    data, failed = encoded(text), _failed(text, ends, call)
    shape = hash(data.translate(None, b"0123456789"))
    declines = not failed and _declines(text, ends, call)
    fine = not failed and not declines
    # Another page of a log or a listing is new even if only its times or ids are.
    lists = call.pages and fine and _LISTING.search(raw) is not None
    exact = lists or (clocks > FEW and call.effect is Effect.LOOKS) or text == raw
    words = (
        word
        for word in WORD.findall(head if len(text) <= 2 * SHORT else "")
        if word.isalpha() and word not in call.words
    )
    return ResultFacts(
        text=raw if exact else text,
        key=key_of(text),
        same=shape
        if failed and len(text) <= 3 * SHORT and not _MEASURED.search(ends)
        else sum(map(hash, data.split(b"\n"))),
        template=hash(tuple(word for word in words if word not in call.name)) if len(text) <= 2 * SHORT else shape,
        layout=(hash(data.translate(None, _NOT_LAYOUT)), data.count(b"\n") + data.count(b"\\n") + data.count(b", ")),
        wording=wording(own),
        times=clocks > 0,
        lists=lists,
        failed=failed,
        absent=failed and _absent(text, ends),
        declines=declines,
        blank=len(text) <= SHORT and _BLANK.search(ends) is not None,
        confirms=fine and _confirms(text, ends, call),
        running=not failed and (_running(text, ends, call) or (fine and _works_off(text, ends, call))),
        ended=_ENDED.search(ends[-150:]) is not None or "process exited" in ends,
    )
