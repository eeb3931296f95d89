"""What the JSON API answers with. Programs rely on these: add fields, and change none."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from proxy.report.outline import Line

Status = Literal["stopped", "looping", "suspect", "allowed", "working", "idle"]


class Finding(BaseModel):
    rule: str
    reason: str
    action: str = Field(description="As in an incident, or `ordered` for a stop that no request has met yet.")
    turn: int = Field(description="How many replies came before the one that it is about.")


class Summary(BaseModel):
    id: str
    session: str | None = Field(description="The harness's own id, if it sends one.")
    parent_session: str | None
    model: str
    harness: str
    api: str
    profile: str | None
    task: str = Field(description="How its first prompt begins.")
    started: datetime
    updated: datetime
    mode: str
    state: str = Field(description="Closed, half-open, open after any stop, or off after `loopbreak off`.")
    status: Status
    live: bool = Field(description="Whether it made a request in the last 15 minutes.")
    busy: bool = Field(description="Whether a reply is in flight.")
    steps: int
    tokens: int = Field(description="In and out, in the latest request for which the server gave a count.")
    doubt: float = Field(description="From 0 for plain progress to 1 when a refusal is armed.")
    verdict: Finding | None = Field(description="The latest, even if the conversation has moved on.")
    strip: str | None = Field(None, description="The latest steps: n new, r repeated, o neither, x a refusal.")


class Conversations(BaseModel):
    conversations: list[Summary]
    total: int = Field(description="How many are listed in memory, before any filter.")


class IncidentCall(BaseModel):
    name: str
    arguments: str
    result: str | None = None


class Incident(BaseModel):
    """A line of the incident log."""

    model_config = ConfigDict(extra="allow")

    format: int
    time: str = Field(json_schema_extra={"format": "date-time"})  # as written, so that it equals the webhook's
    conversation: str
    session: str | None = None
    parent_session: str | None = None
    model: str
    harness: str = ""
    rule: str
    action: str
    reason: str
    refused: list[IncidentCall] = []
    calls: list[IncidentCall] = Field([], description="The evidence, oldest first.")


class Incidents(BaseModel):
    incidents: list[Incident]
    total: int = Field(description="How many of those that are kept match the filters.")


class Detail(Summary):
    lines: list[Line] = Field(description="The latest steps and messages. `at` counts the replies before each.")
    incidents: list[Incident]
    yaml: str | None = Field(description="Settings under which the latest verdict would not have been given.")


class Ordered(BaseModel):
    conversations: list[Summary] = Field(description="Those that the order reached.")


class Allowed(Ordered):
    yaml: str | None = Field(description="Settings that would make it permanent.")


class Proxy(BaseModel):
    version: str
    time: datetime
    upstream: str
    mode: str
    settings_problem: str | None = Field(description="Why the settings file is not, or not wholly, in force.")


class Problem(BaseModel):
    detail: str
