"""What the JSON API takes and gives. The OpenAPI description is made from these."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from flowmend.service.messages import Stamp

Quality = Literal["measured", "substituted", "unavailable"]
State = Literal["waiting", "live", "stale"]


class Row(BaseModel):
    """A row of trusted.csv."""

    time: Stamp
    tag: str
    reading: float | None
    value: float | None
    std: float | None
    quality: Quality


class Latest(BaseModel):
    """Act on the rows only while the state is live."""

    state: State
    rows: list[Row]


class Event(BaseModel):
    """A row of events.csv, with its number."""

    number: int
    raised: Stamp
    start: Stamp
    end: Stamp | None
    tags: str
    kind: str
    verdict: Literal["fault", "attack", "process", "undetermined"]
    evidence: str
    acknowledged_by: str | None


class Entry(BaseModel):
    at: float = Field(description="Seconds since 1970")
    who: str
    action: str
    subject: str
    note: str


class Sensor(BaseModel):
    tag: str
    measures: str
    unit: str
    tolerance: float = Field(description="The std past which a stand-in is unavailable")
    in_service: bool
    standing_in: float = Field(description="Seconds since it was last measured")
    modbus_address: int | None


class Health(BaseModel):
    ok: bool
    state: State
    shadow: bool
    storing: bool
    problems: list[str]
    time: Stamp | None = Field(description="Of the last sample")
    beat: int
    steps: int = Field(description="Since the store was made")
    unpublished: int = Field(description="Steps that the broker has yet to acknowledge")
    held: int = Field(description="Messages on another clock, which are not yet believed")
    refused: dict[str, int] = Field(description="Messages, since the process started")


class Overview(BaseModel):
    name: str
    health: Health
    sensors: list[Sensor]
    rows: list[Row]
    tamperings: list[str] = Field(description="What the demo can do to a sensor; else empty")


class Series(BaseModel):
    """A tag's latest samples."""

    seconds: list[float]
    time: list[Stamp]
    reading: list[float | None]
    value: list[float | None]
    std: list[float | None]
    quality: list[Quality]


class Horizon(BaseModel):
    seconds: float
    or_more: bool = Field(description="Whether the forecast ends before the stand-in does")


class Estimate(BaseModel):
    value: float
    std: float
    unit: str


class Value(BaseModel):
    time: Stamp
    state: State
    values: dict[str, Estimate]


class Action(BaseModel):
    who: Annotated[str, Field(max_length=100)] = ""
    note: Annotated[str, Field(max_length=1000)] = ""


class Servicing(Action):
    tag: Annotated[str, Field(min_length=1)]
    in_service: bool
