"""What a bundle's JSON may hold. A change that an older release would misread raises `FORMAT`."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from planloom.engine.records import RunStatus
from planloom.engine.settings import Actions, known_zone
from planloom.models import Usage
from planloom.primitives import Learning

FORMAT = 1


def _moment(text: str) -> str:
    moment = datetime.fromisoformat(text)
    if moment.utcoffset() is None or not 1 < moment.year < 9999:
        raise ValueError("not a time with a zone")
    return text


def _of_any_characters(value: Any) -> Any:
    if not isinstance(value, str):
        raise ValueError("not text")
    return value


Moment = Annotated[str, AfterValidator(_moment)]
# Pydantic's own `str` refuses a lone surrogate, which data may hold.
Text = Annotated[Any, AfterValidator(_of_any_characters)]
Name = Annotated[str, Field(pattern=r"^[\w.-]{1,200}$")]
Encoded = Annotated[str, Field(min_length=1)]
Kind = Literal["tool", "action", "sql", "search", "primitive", "artifact", "alert"]


class _Record(BaseModel):
    # Every Engine imports this, and few read a bundle.
    model_config = ConfigDict(defer_build=True)


class _RunConfig(_Record):
    seed: int = Field(ge=0, lt=2**63)
    now: Moment
    timezone: Annotated[str, AfterValidator(known_zone)]
    actions: Actions
    cache: bool
    functions: dict[Name, Kind]
    model: str
    versions: dict[str, str]
    probe: bool
    plan_name: str | None
    plan_version: int | None


class _Error(_Record):
    type: Text
    message: Text
    line: int | None = None
    step: int | None = None
    traceback: Text = ""
    is_plans_own: bool = False


class _Decision(_Record):
    verdict: str
    calls: list[str]
    by: Text | None
    reason: Text | None
    at: Moment
    further: int = 0
    role: Text | None = None


class RunRecord(_Record):
    format: int = Field(ge=1)
    id: Name
    status: RunStatus
    params: Encoded
    terms: _RunConfig
    isolation: Literal["kernel", "process"]
    output: Text
    error: _Error | None
    warnings: list[Text]
    usage: Usage
    decisions: list[_Decision]
    created: Moment
    seconds: float
    artifacts: dict[str, str]


class _Stored(_Record):
    artifact: str
    digest: str


class _Doubt(_Record):
    kind: Text
    text: Text
    table: Text | None = None


class _Notes(_Record):
    """The notes that a replay or a `Call` reads. The rest are dropped."""

    error: Text = ""
    alert: Text = ""
    stored: _Stored | None = None
    usage: Usage | None = None
    corrected: list[int] = []
    learning: Learning | None = None
    learned: list[int] = []
    doubts: list[_Doubt] = []


class CallRecord(_Record):
    serial: int
    key: str
    occurrence: int
    position: int
    spelling: str
    name: Name
    kind: Kind
    status: Name
    step: int | None
    line: int | None
    arguments: Encoded
    result: Encoded | None
    cached: bool
    seconds: float
    notes: _Notes | None
