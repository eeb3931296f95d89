"""Text without the parts that change though nothing happened: clocks, durations, random ids, retry counters.

Other digits stay, since they carry progress: 40% becomes 45%, and page 7 becomes page 8. Every pattern here starts
with a literal or a digit, or reads only the ends of a text, which keeps a 4 KB result cheap.
"""

import re
import zlib
from functools import lru_cache
from itertools import filterfalse
from threading import Lock

import orjson
from cachetools import LRUCache, cached

from proxy.config.harnesses import VOLATILE
from proxy.conversation import IMAGE
from proxy.conversation.text import digest

LIMIT = 4096
# More ids or clocks than this are what the result is about, as in a listing or a log.
FEW = 4
_EDGE = 200
_PIECE = 1 << 16  # characters. Other threads can run between two pieces of a huge text.

_TO_LETTERS = str.maketrans("0123456789abcdef", "ghijklmnopqrstuv")
_TOKENS = bytes(byte if bytes([byte]).isalnum() else 32 for byte in range(256))
_TIME = re.compile(
    r"""[0-9](?<![\w.][0-9])(?:
        [0-9]{3}[-/][0-9]{2}[-/][0-9]{2}[T ][0-9]{2}[:_-][0-9]{2}(?:[:_-][0-9]{2}(?:[.,_][0-9]{1,9})?)?
      | [0-9]?:[0-9]{2}:[0-9]{2}(?:[.,][0-9]{1,9})?
      | (?<=1)[6-9][0-9]{8}(?:[0-9]{3}|\.[0-9]{1,9})?\b
      | (?:[0-9]{0,3}[hm]\ ?[0-9]{1,2}){0,2}[0-9]{0,8}(?:\.[0-9]{1,20})?\ ?(?:[mnuµ]?s|secs?|(?:milli)?seconds?)\b
    )""",
    re.VERBOSE,
)
_UUID_END = re.compile(r"-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}")
# Hexadecimal; or digits scattered among letters; or capitals that start no words.
_RANDOM = re.compile(
    rb"(?:0x)?[0-9a-f]{7,}|(?=.{10})[A-Za-z]*+(?:[0-9]++[A-Za-z]++){2}.*"
    rb"|(?=.{16})(?>.*?[a-z][A-Z][a-z]?[A-Z0-9]){2}.*"
)
_SCORE = re.compile(r"0\.[0-9]+")
_RANKED = ("score", "Score", "relevance", "similarity")
# Each label below holds one of these, and they are much quicker to look for.
_LABEL = re.compile(r"id\b|attem|ation|re[tq]|turn|call|elap|to[ok]|laten|time|step|moves|seq|rateli")
_LABELLED = re.compile(
    r"""(?<![a-z])(?:
        ((?:(?:request|message|trace|call|run|event)?id|pid)[\\"']{0,3}[:=\ ][\ \\"'\#]{0,4})[a-z_-]{0,20}[0-9][\w-]*
      | ((?:attempts?|retry|retries|request|call|elapsed|took|duration|latency|uptime|timestamp
           |(?:total|input|output|context)?tokens
           |invocation|moves|seq|(?:response|execution|search|query)[_\ ]?time|ratelimit-remaining)
         (?:[_\ ]?(?:ms|s|seconds|time|used|left|remaining|count|number))?[\\"']{0,3}[:=\ ][\ \#]{0,2})[0-9][0-9.,]*
      | [0-9][0-9,.]{0,9}k?(?=\ (?:times|attempts|tokens|(?:turns|steps|calls|iterations)\ (?:left|remaining|used))\b)
    )""",
    re.VERBOSE | re.IGNORECASE,
)
# A harness's count of steps, set apart from the result proper.
_STEP = re.compile(
    r"(?:\A|\n|(?=[\[(]))[\[(]?(?:step|turn|iteration|round):? ?[0-9]{1,6}"
    r"(?: ?(?:/|of) ?[0-9]{1,6})?[\])]?(?:\Z|\n(?=.)|(?<=\]))",
    re.IGNORECASE,
)
# A harness's account of what the conversation has used up. Every number after it is noise.
_BUDGET = re.compile(
    r"(?:[Tt]oken|[Cc]ontext)(?:s| [Ww]indow)?[ _](?:[Uu]sage|[Uu]sed|[Bb]udget)\W{1,4}[0-9][^\n<\"]{0,80}"
)
_COUNTED = re.compile(r"(?:tep|urn|tion|ound):? ?[0-9]")
# A browser numbers a page's elements anew for each snapshot, and a shell names each background job's process.
_HANDLE = re.compile(r"\[(?:ref=\w{1,20}\]|(?<![^\n]\[)[0-9]{1,2}\] [0-9]{3,7}(?![^\n]))")
# A search among the processes finds itself.
_OWN_PROCESS = re.compile(r"^\S+ +[0-9]+ .{10,80}:[0-9]{2} (?:grep|\S{0,12}sh -c) .*", re.MULTILINE)
_DIGIT = re.compile("[0-9]")
_OTHER_DIGIT = re.compile(r"[^\D0-9]")


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def key_of(text: str) -> str:
    """An operator's allow is stored as such keys."""
    return digest(text, size=8)


def clip(text: str) -> str:
    """At most `LIMIT` characters that stand for the text. A JSON object stays one, however it was spaced."""
    return text if len(text) <= LIMIT else _clipped(text)


# Found by the hash alone, so that the cache holds on to no long text.
@cached(LRUCache(256), key=hash, lock=Lock())
def _clipped(text: str) -> str:
    if text.startswith("{"):
        try:
            fields = orjson.loads(text)
            text = _compact(fields)
            if len(text) <= LIMIT:
                return text
            long = [key for key, value in fields.items() if isinstance(value, str) and len(value) > 400]
            room = max(400, 3000 // max(len(long), 1))
            if len(short := _compact(fields | {key: _cut(fields[key], room) for key in long})) <= LIMIT:
                return short
        except (ValueError, TypeError):
            pass
    return _cut(text, LIMIT - 100)


def _compact(value: object) -> str:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()


def _cut(text: str, room: int) -> str:
    if len(text) <= room:
        return text
    # Cutting at line ends keeps the middle the same when a clock in the first lines grows by a digit.
    head, tail = room * 5 // 8, len(text) - room * 3 // 8
    head = max(text.rfind("\n", head - 120, head), 0) or head
    tail = max(text.find("\n", tail, tail + 120), 0) or tail
    # One checksum in letters and one in digits: a middle in which only numbers changed changes only numbers here.
    wording = exact = 0
    for at in range(head, tail, _PIECE):
        piece = encoded(text[at : min(at + _PIECE, tail)])
        wording, exact = zlib.crc32(piece.translate(None, b"0123456789"), wording), zlib.crc32(piece, exact)
    letters = f"{wording:08x}".translate(_TO_LETTERS)
    return f"{text[:head]}\n[clipped {letters} {exact:_}]\n{text[tail:]}"


@lru_cache(maxsize=64)
def _volatile(extra: tuple[str, ...]) -> list[re.Pattern[str]]:
    return [re.compile(pattern, re.MULTILINE) for pattern in extra + VOLATILE]


def quiet(text: str, extra: tuple[str, ...] = (), keep_ids: bool = False) -> tuple[str, int]:
    """The text without its noise, and how many clocks and durations it had."""
    for pattern in _volatile(extra):
        text = pattern.sub("", text)
    if not text.isascii():
        text = _OTHER_DIGIT.sub(lambda found: str(int(found[0])), text).replace("\uff05", "%")
    if not _DIGIT.search(text):
        return text.strip(), 0
    text = _OWN_PROCESS.sub("", text) if "grep " in text else text
    text, clocks = _TIME.subn("~", _HANDLE.sub("", text))
    if any(word in text for word in _RANKED) and len(_SCORE.findall(text)) > 1:
        text = _SCORE.sub("~", text)
    if keep_ids:
        return text.strip(), clocks
    text = _without_ids(text).strip()
    if len(text) <= 2 * _EDGE:
        return _without_counters(text), clocks
    return _without_counters(text[:_EDGE]) + text[_EDGE:-_EDGE] + _without_counters(text[-_EDGE:]), clocks


def _without_ids(text: str) -> str:
    uuids = {text[max(0, found.start() - 8) : found.end()] for found in _UUID_END.finditer(text)}
    if len(uuids) > FEW:
        return text
    for uuid in sorted(uuids):
        text = text.replace(uuid, "~")
    mixed = filterfalse(bytes.isalpha, encoded(text).translate(_TOKENS).split())
    ids = [t.decode() for t in dict.fromkeys(mixed) if len(t) > 6 and not t.isdigit() and _RANDOM.fullmatch(t)]
    for token in ids if len(ids) <= FEW else ():
        # An image's checksum is all that shows whether the screen changed.
        if IMAGE + token not in text:
            text = text.replace(token, "~")
    return text


def _without_counters(text: str) -> str:
    if not _DIGIT.search(text):
        return text
    if "\n" in text and _COUNTED.search(text) and (rest := _STEP.sub("", text)):
        text = rest
    lines, count = _BUDGET.sub("~", text).split("\n"), 0
    for at, line in enumerate(lines):
        if _DIGIT.search(line) and _LABEL.search(line.lower()):
            lines[at], masked = _LABELLED.subn(lambda found: (found[1] or found[2] or "") + "~", line)
            count += masked
    return "\n".join(lines) if count <= FEW else text
