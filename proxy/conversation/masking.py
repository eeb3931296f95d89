"""Masks the secrets in what an agent wrote or read, before it is shown, kept or sent anywhere.

The text is often JSON with a shell command inside, so a quote may be escaped and a line break may be `\\n`.
Secret scanners such as detect-secrets are made for source files, and miss headers and shell assignments.
"""

import re
import secrets
from hashlib import blake2b
from typing import Any

from proxy.conversation.text import one_line

# The tag is equal for equal secrets, so a loop still looks like one, and different calls still differ.
PLACEHOLDER = re.compile(r"\[masked:[0-9a-f]{6}\]")
_TAG_KEY = secrets.token_bytes(16)  # without it, a tag would confirm a guessed password
# How far past a cut we read, so that a secret which crosses it is seen whole.
_MARGIN = 512

_KINDS_OF_KEY = ("api", "access", "secret", "private", "account", "client", "license", "master", "subscription")
# How the name of a secret ends. The lookahead rules most places out at once, which makes the search much faster.
_NAME = (
    r"(?=(?i:tok|sec|cre|pas|pwd|_au|key))"
    r"(?:(?i:token|secret|credentials?|pass(?:word|wd|phrase)|(?<=[_-])pass|(?<=[_;])pwd|_auth)|(?<=_)KEY|"
    + "|".join(rf"(?i:(?:(?<={kind})|(?<={kind}[_ -]))key(?:-data|_base)?)" for kind in _KINDS_OF_KEY)
    + ")"
)
_HEADER = r"(?i:authorization|cookie)"
_QUOTE = r"""\\{0,7}["']"""
_ASSIGNED = rf"(?:{_QUOTE})?\]?[ \t]{{0,40}}(?:=>|:=|[:=])[ \t]{{0,40}}"
# An unquoted value runs on through punctuation, unless another field or command follows that.
_BARE = r"""(?:[^\s"'`\\&,;]|[&,;](?![\s"'\\&]|[\w.-]{1,40}=|$))++"""
# Code that names a secret holds none: a variable, a call, a type, a structure.
_CODE = (
    r"(?![=:{\[<(]|\$[({A-Z_]|[A-Za-z_][\w.]{0,80}(?:\(|\[[\\\"'])"
    r"|(?i:true|false|null|none|str|string|undefined)(?![^\s,;)}\\\"']))"
)
_VALUE = (
    rf"(?:(?P<quote>{_QUOTE})(?![\s,}}\]]|\$[({{A-Z_])"
    rf"(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\\\n])){{1,4096}}+)(?=(?P=quote))"
    rf"|(?:{_QUOTE})?(?![,}}\]]){_CODE}(?P<secret>{_BARE}))"
)
_IN_PROSE = r"(?: is)? (?=[^\s\d]{0,40}\d)(?=\d{0,40}[A-Za-z])(\w[\w!@#$%^*+/=-]{6,})"
_IN_XML = r'>([^<\s"\\]{1,500}+)</'
_LINE_BREAK = r"(?:\s|\\{1,4}[nr])"
_KNOWN_KEYS = (
    r"sk-(?=[\w-]{0,60}[\dA-Z])[\w-]{8,}",  # OpenAI, Anthropic and many that copy them
    r"[sr]k_(?:live|test)_\w{10,}",  # Stripe
    r"(?:gh[pousr]|github_pat|hf|npm|gsk|whsec|dop_v1|shpat)_(?=\w{0,60}[\dA-Z])\w{20,}",
    r"(?:glpat|xox[a-z]|xapp|xai|pypi|tvly|pplx|nvapi)-(?=[\w-]{0,60}[\dA-Z])[\w-]{20,}",
    r"A[KS]IA[A-Z\d]{16}",  # AWS
    r"(?:AIza|ya29\.|GOCSPX-)[\w-]{20,}",  # Google
    r"SG\.[\w-]{16,}\.[\w-]{16,}",  # SendGrid
    r"eyJ[\w-]{8,2000}+\.[\w-]{8,}+\.[\w-]*",  # JSON Web Tokens
)
# In each, the last group that matched is the secret.
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        # A key that was cut short has no last line.
        r"-----BEGIN [A-Z\d ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
        rf"{_LINE_BREAK}*+((?:[\w\s+/=:,.|>#\u2192]|\\{{1,4}}[nrt/]|-(?!----))+)",
        r"""://[^\s:/"'\\\[]{0,200}+:(?!\$)([^\s/"'\\]{1,500})@""",
        r"(?:hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/|api\.telegram\.org/bot)([\w/:-]{20,})",
        rf"(?i:authorization){_ASSIGNED}(?:{_QUOTE})?(?:[A-Za-z-]{{3,12}} )?+{_CODE}({_BARE})",
        rf"(?i:cookie){_ASSIGNED}(?:{_QUOTE})?([\w.-]{{1,80}}=[^\n\"'\\]+)",
        r"(?i:bearer) (?=[\w.~+/-]{0,60}\d)([\w.~+/=-]{8,})",
        rf"{_NAME}(?:{_ASSIGNED}{_VALUE}|{_IN_PROSE}|{_IN_XML})",
        rf"--(?:\w{{1,20}}[_-]){{0,4}}?{_NAME} (?!-){_VALUE}",
        r"[?&](?i:key|sig|signature|x-amz-signature)=([\w%.~+/=-]{8,})",
        rf"curl [^\n]{{0,300}}?(?<= )(?:-u ?|--user[ =])(?:{_QUOTE})?[^\s:]{{0,80}}:(?!\$)({_BARE})",
        r"(?:sshpass -p ?|(?:mysql|mariadb)[^\n|;]{0,200}? -p|docker login[^\n|;]{0,200}? -p "
        rf"|redis-cli[^\n|;]{{0,200}}? -a ){_VALUE}",
        rf"(?:(?<![A-Za-z\d])|(?<=\\[nrt])|(?<=\\u....))({'|'.join(_KNOWN_KEYS)})",
    )
]
_SECRET_FIELD = re.compile(rf"(?:{_NAME}|{_HEADER})$")
_ATTACHMENT = re.compile(r"(?:data:[\w/+.-]+;base64,)?[A-Za-z\d+/=]{4096,}")


def mask(text: str) -> str:
    """Call it before any cut, as half a secret may no longer look like one. Masking twice changes nothing."""
    for pattern in _PATTERNS:
        text = pattern.sub(_replace, text)
    return text


def excerpt(text: str, limit: int) -> str:
    """`one_line`, masked. It reads only the start of a long text."""
    return one_line(mask(text[: limit * 8 + _MARGIN]), limit)


def mask_json(value: Any, name: str = "") -> Any:
    """A copy of parsed JSON with every string masked."""
    if isinstance(value, dict):
        return {key: mask_json(inner, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [mask_json(inner) for inner in value]
    if not isinstance(value, str) or not value or _ATTACHMENT.fullmatch(value):
        return value
    return _placeholder(value) if _SECRET_FIELD.search(name) else mask(value)


def _replace(found: re.Match[str]) -> str:
    start, end = found.span(found.lastindex or 0)
    return found.string[found.start() : start] + _placeholder(found.string[start:end]) + found.string[end : found.end()]


def _placeholder(secret: str) -> str:
    if PLACEHOLDER.fullmatch(secret):
        return secret
    return f"[masked:{blake2b(secret.encode(errors='surrogatepass'), key=_TAG_KEY, digest_size=3).hexdigest()}]"
