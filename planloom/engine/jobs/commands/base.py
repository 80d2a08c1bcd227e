"""What every command has."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Generic, Self, TypeVar

from planloom import cancellation
from planloom.engine.options import OnEvent
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Answer, Run
from planloom.engine.session import Session

Result = TypeVar("Result", bound=Run | Answer | Plan, covariant=True)


@dataclass(frozen=True)
class Command(ABC, Generic[Result]):
    """These fields are columns of its job, which goes when its run, question or thread does.

    `turn` names the state that the command is to change, so that no second job is accepted for it.
    """

    kind: ClassVar[str]
    _: KW_ONLY
    run_id: str = ""
    answer_id: str = ""
    thread: str | None = None
    turn: str | None = None

    @abstractmethod
    def validate(self, session: Session) -> Self:
        """Raises if it can't be done now. Otherwise gives the command, tied to the state that was checked."""

    def admit(self, session: Session) -> Self:
        """As `validate`, for a command that is to be stored as a job."""
        return self.validate(session)

    @abstractmethod
    def apply(self, session: Session, on_event: OnEvent | None) -> Result: ...

    def run(self, session: Session, on_event: OnEvent | None = None) -> Result:
        cancellation.check()
        return self.validate(session).apply(session, on_event)

    def complete(self, session: Session, on_event: OnEvent, *, is_repeat: bool) -> Result:
        """As a job runs it. `is_repeat` says that an earlier attempt may have done some of it."""
        return self.run(session, on_event)
