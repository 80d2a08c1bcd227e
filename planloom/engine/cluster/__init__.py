"""`runner = "ray"`: runs execute on a Ray cluster, in workers that open the caller's Engine and call the same code.

In the caller, `runner` follows each run on a worker of the `pool`, over the process's one `connection`. On a node, a
`worker` is opened from the `spec`. Both take `permits` to call a model. Ray is imported when the first is needed.
"""

from planloom.engine.cluster.runner import on_cluster
from planloom.engine.cluster.spec import EngineSpec

__all__ = ["EngineSpec", "on_cluster"]
