"""Long work as jobs: rows in the workspace that any of its servers can carry out, so that none is lost with a server.

`orders` checks a request and says what to store. `service` accepts it, and has a `pool` worker make an `attempt` at its
`tasks`. Events gather in a `feed`, are written by the `ledger`, and reach clients through `watchers` and `reading`.
"""

from planloom.engine.jobs.service import Jobs
from planloom.interfaces.http.jobs.reading import started_by

__all__ = ["Jobs", "started_by"]
