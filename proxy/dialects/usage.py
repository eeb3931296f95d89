"""A server's count of tokens, under whichever names its API has for them."""

from proxy.dialects.protocol import Json

_READ = ("prompt_tokens", "input_tokens", "cache_read_input_tokens", "prompt_eval_count")
_GENERATED = ("completion_tokens", "output_tokens", "eval_count")


def _sum(usage: Json, names: tuple[str, ...]) -> int:
    return sum(count for name in names if type(count := usage.get(name)) is int)


def generated(usage: Json) -> int:
    return _sum(usage, _GENERATED)


def total(usage: Json) -> int:
    return _sum(usage, ("total_tokens",)) or _sum(usage, _READ + _GENERATED)
