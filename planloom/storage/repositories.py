"""One owner's way into a workspace: a repository for each kind of record, all bound to that owner."""

from contextlib import AbstractContextManager

from planloom.storage.artifacts import ArtifactRepository
from planloom.storage.cache import Cache
from planloom.storage.corrections import CorrectionRepository
from planloom.storage.experiments import ExperimentRepository
from planloom.storage.fence import Fence
from planloom.storage.jobs import JobRepository
from planloom.storage.notes import NoteRepository
from planloom.storage.plans import PlanRepository
from planloom.storage.runs import RunRepository
from planloom.storage.shares import ShareRepository
from planloom.storage.store import Store
from planloom.storage.threads import AnswerRepository, ThreadRepository


class Repositories:
    """Each call of a repository is a transaction of its own, unless it is made in a `snapshot` or a `transaction`."""

    def __init__(self, store: Store, owner: str) -> None:
        self.store, self.owner, self.blobs, database = store, owner, store.blobs, store.database
        self.runs = RunRepository(database, owner)
        self.threads = ThreadRepository(database, owner)
        self.answers = AnswerRepository(database, owner)
        self.artifacts = ArtifactRepository(database, owner, store.blobs)
        self.plans = PlanRepository(database, owner)
        self.shares = ShareRepository(database, owner)
        self.notes = NoteRepository(database, owner)
        self.corrections = CorrectionRepository(database, owner)
        self.experiments = ExperimentRepository(database, owner)
        self.jobs = JobRepository(database, owner)

    def cache(self) -> Cache:
        """For one run: it writes under the leases that are held now."""
        return Cache(self.store.database, self.owner)

    def snapshot(self) -> AbstractContextManager[object]:
        """The reads inside it see one moment."""
        return self.store.database.read()

    def transaction(self, fence: Fence | None = None) -> AbstractContextManager[object]:
        """The calls inside it commit together, with no other writer between them."""
        return self.store.database.write(fence)

    def scrub(self) -> None:
        """After a deletion, erases the copies that the database keeps."""
        self.store.database.scrub()
