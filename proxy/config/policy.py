"""What to do about one model's loops. `config.example.yaml` explains each setting."""

import contextlib
import re
from fnmatch import fnmatchcase
from types import NoneType
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)


def matches(name: str, glob: str) -> bool:
    return fnmatchcase(name.lower(), glob.lower())


def _off_is_a_word(value: Any) -> Any:
    # YAML reads an unquoted `off` as false.
    return "off" if value is False else value


def _off_is_none(value: Any) -> Any:
    return None if value is False or value == "off" else value


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


def _is_http(url: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and len(url.split()) == 1:
            return url
    raise ValueError("write a URL such as http://127.0.0.1:8080")


Limit = Annotated[PositiveInt | None, BeforeValidator(_off_is_none)]
Opening = Annotated[str, Field(min_length=1)]
Url = Annotated[str, AfterValidator(_is_http)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        """A key with every line under it commented out sets nothing."""
        if not isinstance(data, dict):
            return {} if data is None else data
        never_none = {name for name, field in cls.model_fields.items() if NoneType not in get_args(field.annotation)}
        return {key: value for key, value in data.items() if value is not None or key not in never_none}

    @field_validator("*", mode="before")
    @classmethod
    def _on_is_not_one(cls, value: Any, info: ValidationInfo) -> Any:
        # YAML reads `on` and `yes` as true, which would pass for the number 1.
        annotation = cls.model_fields[str(info.field_name)].annotation
        if value is True and re.search(r"\b(int|float)\b", str(annotation)):
            raise ValueError("should be a number")
        return value


class Frequency(Section):
    max_calls: PositiveInt
    window: PositiveInt


class Fallback(Section):
    model: str
    upstream: Url | None = None
    api_key: str | None = Field(default=None, repr=False)


class Recover(Section):
    tries: PositiveInt = 2
    per_conversation: PositiveInt = 5
    fallback: Annotated[Fallback | None, BeforeValidator(_off_is_none)] = None


class Judge(Section):
    url: Url
    model: str = "default"
    api_key: str | None = Field(default=None, repr=False)
    action: Literal["flag", "stop"] = "flag"
    every: PositiveInt = 20
    timeout: PositiveFloat = 60
    budget: PositiveInt = 20


class Policy(Section):
    mode: Annotated[Literal["off", "observe", "refuse", "recover"], BeforeValidator(_off_is_a_word)] = "refuse"
    on_stop: Literal["text", "error"] = "text"
    exempt_tools: tuple[str, ...] = ()

    detector: Annotated[Literal["progress", "plain", "off"], BeforeValidator(_off_is_a_word)] = "progress"
    sensitivity: Literal["strict", "normal", "lenient"] = "normal"
    max_repeats: PositiveInt = 5
    repeat_window: PositiveInt = 30
    max_waits: PositiveInt = 60
    frequency: dict[str, Frequency] = {}
    ignore_arguments: dict[str, tuple[str, ...]] = {}

    max_calls: Limit = 5000
    max_steps: Limit = None
    max_lifetime_calls: Limit = None
    max_generated_tokens: Limit = None
    max_minutes: Annotated[PositiveFloat | None, BeforeValidator(_off_is_none)] = None

    runaway: bool = True
    max_copies: PositiveInt = 8

    heal: bool = True
    chat_commands: bool = True
    recover: Recover = Recover()
    judge: Annotated[Judge | None, BeforeValidator(_off_is_none)] = None

    # These extend the lists in `harnesses`.
    hidden_turns: tuple[Opening, ...] = ()
    side_requests: tuple[Opening, ...] = ()
    summaries: tuple[Opening, ...] = ()
    volatile: tuple[Annotated[str, AfterValidator(_compiles)], ...] = ()

    def exempts(self, tool: str) -> bool:
        return any(matches(tool, glob) for glob in self.exempt_tools)
