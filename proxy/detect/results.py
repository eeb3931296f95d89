"""What a result says: which result it is, the pieces that could be news, and whether it reports a failure or a wait."""

import re
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat

from proxy.detect import languages
from proxy.detect.calls import WORD, CallPrint, Effect
from proxy.detect.noise import FEW, digest, encoded, quiet

# Up to this length, a result is an acknowledgement, an error or an empty answer more often than content.
SHORT = 240


@dataclass(slots=True)
class ResultPrint:
    text: str  # without noise
    key: str
    same: int  # equal too when the lines were shuffled, or a count in a short error went up
    shape: int  # equal too when any numbers differ
    content: int  # equal if another call showed the very same
    # Hashes of its lines and records, without their numbering and without what the call itself said. They are sorted
    # and packed, which takes a tenth of the memory of a set.
    pieces: bytes
    failed: bool
    absent: bool  # the failure is only that something is not there, which can be the answer
    confirms: bool  # it is what an action that worked answers, so it says nothing of progress however often it comes
    answers: bool  # it is a brief answer about one thing, such as a state or a price, and not an empty one
    running: bool  # a job is under way, by itself or a batch with each call
    ended: bool

    @property
    def hashes(self) -> Sequence[int]:
        return memoryview(self.pieces).cast("q")


_EXIT = re.compile(r"(?:exit(?:ed)?[ _]?(?:with )?(?:exit )?(?:code|status)|return_?code)\W{1,4}?(-?[0-9]+)")
_OPENING = re.compile(
    r"(?:error|exception|failure|fatal)(?:>|\\?['\"]?: ?(?!null|none|false|0|\\?['\"]{2}|\[\])| (?:[a-z]+ing|in|:)\b)"
    r"|^\W{0,3}(?:error|failed|invalid|unknown|cannot|could not|unable|blocked|malformed|usage:|traceback)"
    r"|(?:success|ok)\\?['\"]: false|status\\?['\"]: \\?['\"](?:error|fail)|http(?:/1\.1)? [45][0-9][0-9]"
    r"|(?:status|code)\\?['\"]: ?(?:4[0-2][0-9]|50[0-4])\b"
)
_FOREIGN_FAILURE = re.compile(languages.FAILED)
_ANYWHERE = (
    *("not found", "no such file", "not exist", "permission denied", "syntax error", "timed out", "unrecognized"),
    *("connection refused", "unavailable tool", 'iserror": true', 'iserror\\": true', 'is_error": true'),
)
_FAILED = re.compile(r"fail(?<!\b0 fail)(?:ed\b(?!\W{1,3}0)|(?<=[1-9] fail)ing)")
_RAISED = re.compile(r"error: (?<=[a-z]error: )")
_ABSENT = re.compile(r"not found|no such|not exist|\b404\b|no (?:output|match|result)|" + languages.ABSENT)
NOTHING = re.compile(
    r"\bno (?:[a-z]+ ){0,3}(?:results?|match|data\b|records?|information|answer|hits|changes to|replacement)"
    r"|nothing (?:\w+ )?(?:found|happen)|\b(?:can|could|did)(?:n?'t| ?not)\b|unable to|reject|refus|denied|not allowed"
    r"|(?:reached|exceeded) (?:the |its )?max|limit (?:reached|exceeded)|end of file|out of range|captcha|"
    + languages.ABSENT
)
_BLANK = re.compile(r"\[\]|\{\}|\b(?:no|not|none|null|nothing|empty|unknown|0)\b")
# Where an error was met moves with every change to the call, and the error is still the same.
_PLACE = re.compile(r"(?:line |column |char |position |In ?\[)[0-9]{1,9}")
_DONE = re.compile(r"succe|\bok\b|\bdone\b|\btrue\b|no output|empty|\bsent\b|written|wrote|[a-z]{2}ed\b")
_SUCCEEDED = re.compile(r"successfully|has been (?:updated|edited)|edit applied")
_RUNNING = re.compile(
    r"\b(?:running|pending|queued|in.queue|(?:in_?)?progress|processing|building|starting|waiting|provisioning|deploying"
    r"|[a-z]{0,9}creating|initiali[sz]ing|(?:down|up)?loading|installing|compiling|syncing|busy"
    r"|not (?:yet|ready|finished|done)|no new output|eta)\b(?![-./][a-z])|~ (?:remaining|left)"
    r"|\b(?:status|state|phase)\W{1,6}(?!miss|fail|pass|warn|noth|exist)[a-z_]{3,20}ing\b|" + languages.RUNNING
)
# Source code speaks of what is running or pending, as a to-do list does, and no job changes either.
_SOURCE = re.compile(r"\.(?:py|[jt]sx?|go|rs|java|kt|rb|php|c|cpp|cs|h|swift|vue)(?![\w.])")
# What was removed cannot be removed again, so the same round count is another full batch.
_REMOVING = re.compile(r"delet|purg|prun|remov|archiv")
_COUNT = re.compile(r"\b[1-9][0-9]*")
_HTTP_OK = re.compile(r"(?:status|code|http)\W{1,4}200|^200")
_MORE = re.compile(r"(?:has_?more|more_\w{1,12})\W{1,5}true|(?<!no )\bmore (?:\w+ )?(?:remain|left)")
_WENT_WELL = re.compile(r"\b(?:ok|passed|succeeded|successful(?:ly)?)(?: in ~)?[.!]?\Z")
_STATUS = re.compile(r"status|state|phase|still |process running|no new output|\[running|状态|状態|estado")
_ENDED = re.compile(r"exited|finished|completed|killed|terminated|no more|[#$]$")
_MEASURED = re.compile(r"%|[0-9] ?(?:/|of) ?[0-9]|remaining|left\b|page")
_NUMBER = re.compile(r"[0-9]+")
_LISTING = re.compile(r"\[\s{0,20}[{\"]")
_NUMBERED = re.compile(rb" *+[0-9]{1,7}(?:[\t:|]|\xe2\x86\x92|[.)] )")
# Among the first or last few lines of an excerpt, one that says which part it is makes every excerpt look new.
_FRAME = 3
_EXTENT = re.compile(rb"\b(?:[Ll]ines|offset)\b")
_AFTER_NUMBER = "\t:|\u2192.) ".encode()
_LINE_END = re.compile(r"[\n{}]|\\n")
_RECORDS = bytes.maketrans(b"{}\r", b"\n\n\n")


def measures(text: str) -> bool:
    """Whether the text counts towards an end."""
    return _MEASURED.search(text.lower()) is not None


def _failed(text: str, ends: str, call: CallPrint) -> bool:
    code = _EXIT.search(ends) if "exit" in ends or "return" in ends else None
    if code and code[1] not in ("0", "-1"):
        return True
    if call.effect is Effect.LOOKS and (len(text) > 2 * SHORT or code or text.count("\n") > 5):
        # Logs and source code are full of the word "error".
        return False
    if call.target and not call.shell and _SUCCEEDED.search(ends, 0, 120):
        # An editor may list the errors that are left in the file.
        return False
    said = _FAILED.search(ends) or _RAISED.search(ends) or any(map(ends.__contains__, _ANYWHERE))
    return bool(said or _OPENING.search(ends, 0, 120) or (len(text) <= SHORT and _FOREIGN_FAILURE.search(ends, 0, 80)))


def _absent(text: str, ends: str) -> bool:
    if _ABSENT.search(ends):
        return "command not" not in ends
    # This is how grep and test say no.
    code = _EXIT.search(ends)
    return bool(code and code[1] == "1" and len(text) <= SHORT and not _OPENING.search(ends) and "fail" not in ends)


def _running(text: str, ends: str, call: CallPrint) -> bool:
    if call.effect is Effect.CHANGES or len(text) > 4 * SHORT or not _RUNNING.search(ends):
        return False
    if "todo" in call.name.lower():
        return False
    if _WENT_WELL.search(ends[-60:]) and "\n" in text:
        return False
    # Longer output may only mention running something.
    return len(text) <= SHORT // 2 or (_STATUS.search(ends) is not None and not _reads_source(call))


def _reads_source(call: CallPrint) -> bool:
    return call.effect is Effect.LOOKS and any(map(_SOURCE.search, call.values))


def _works_off(text: str, ends: str, call: CallPrint) -> bool:
    """Whether an action says that it got through one batch of several."""
    if call.effect is Effect.LOOKS or call.target or len(text) > SHORT or _LISTING.search(text):
        return False
    if _MORE.search(ends):
        return True
    counts = _COUNT.findall(ends.replace(",000", "000"))
    if len(counts) != 1 or not counts[0].endswith("0") or _HTTP_OK.search(ends):
        return False
    asked = " ".join((call.name, *call.values)).lower()
    return f"limit {counts[0]}" in asked or _REMOVING.search(f"{ends} {asked}") is not None


def _declines(text: str, ends: str, call: CallPrint) -> bool:
    """Whether the result only says that there was nothing to find, or that nothing was done."""
    found = len(text) <= SHORT and not call.silent and NOTHING.search(ends)
    if not found or _SUCCEEDED.search(ends):
        return False
    # "Invoice rejected" is what `reject_invoice` is for.
    return not any(found[0] in own.lower() for own in (call.name, *call.values))


def _answers(text: str, ends: str, call: CallPrint) -> bool:
    if call.effect is not Effect.LOOKS or call.shell or call.searches or not 0 < len(text) <= SHORT // 2:
        return False
    # A sentence that fits every question is more likely an excuse.
    return (text.startswith("{") or text.count(" ") < 3) and not _BLANK.search(ends)


def _confirms(text: str, ends: str, call: CallPrint) -> bool:
    if call.effect is Effect.LOOKS:
        return False
    if text == "[]" and ("SELECT" in call.words or "select" in call.words):
        return False
    if not call.shell:
        return len(text) <= SHORT or bool(call.target) or (len(text) <= 4 * SHORT and "ucce" in text)
    if call.silent or any(value.strip() in text for value in call.values if len(value) > 8):
        return True
    # A shell that shows the same output whatever is typed is stuck. A command that worked says so, or says nothing.
    return len(text) <= 2 * SHORT and bool(len(text.split()) <= 3 or _EXIT.search(ends) or _DONE.search(ends))


def _pieces(text: str, call: CallPrint) -> set[int]:
    head = text[: 2 * SHORT]
    for value in call.values:
        head = head.replace(value.strip() or value, "")
    text = head.replace(f"'{call.name}'", "") + text[2 * SHORT :]
    if len(text) <= SHORT:
        lines = (WORD.findall(line) for line in _LINE_END.split(text))
        # A bare number may be the answer even if the call has it too.
        own = {word for word in call.words if not word.isdigit() or len(word) > 1}
        short = {hash(said) for words in lines if (said := tuple(word for word in words if word not in own))}
        if len(short) < 3:
            return short
    split = encoded(text).replace(b"\\n", b"\n").translate(_RECORDS).split(b"\n")
    if call.position and len(split) > 2 * _FRAME:
        for at in range(-_FRAME, _FRAME):
            if _EXTENT.search(split[at]) and not _NUMBERED.match(split[at]):
                split[at] = b""
    bare: Iterable[bytes] = split
    if sum(1 for line in split[:10] if _NUMBERED.match(line)) > 1:
        bare = map(bytes.lstrip, map(bytes.lstrip, split, repeat(b" 0123456789")), repeat(_AFTER_NUMBER))
    return set(map(hash, filter(None, map(bytes.strip, bare))))


def read_result(raw: str, call: CallPrint, volatile: tuple[str, ...]) -> ResultPrint:
    """`raw` is clipped."""
    text, clocks = quiet(raw, volatile, keep_ids=call.draws)
    ends = (text if len(text) <= 300 else f"{text[:150]}\n{text[-150:]}").lower()
    data = encoded(text)
    shape = hash(data.translate(None, b"0123456789"))
    failed = _failed(text, ends, call)
    declines = not failed and _declines(text, ends, call)
    pieces = _pieces(_PLACE.sub("", text) if failed else _NUMBER.sub("", text) if declines else text, call)
    # Another page of a log or a listing is new even if only its times or ids are.
    listing = call.browses and not failed and _LISTING.search(raw) is not None
    exact = listing or (clocks > FEW and call.effect is Effect.LOOKS)
    content = hash(raw if exact else text)
    if exact and raw != text:
        pieces.add(content)
    counts_tries = failed and len(text) <= 3 * SHORT and not measures(ends)
    return ResultPrint(
        text=raw if text == raw else text,
        key=digest(text),
        same=shape if counts_tries else sum(map(hash, data.split(b"\n"))),
        shape=shape,
        content=content,
        pieces=array("q", sorted(pieces)).tobytes(),
        failed=failed,
        absent=failed and _absent(text, ends),
        confirms=not failed and not declines and _confirms(text, ends, call),
        answers=not failed and not declines and _answers(text, ends, call),
        running=not failed and (_running(text, ends, call) or (not declines and _works_off(text, ends, call))),
        ended=_ENDED.search(ends[-150:]) is not None or "process exited" in ends,
    )
