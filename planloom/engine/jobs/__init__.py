"""Work that is asked for now and done in the background.

A `commands.Command` is one call of the Engine as data. The `queue` runs work on a bounded number of threads, each
piece under its own cancellation token: HTTP, PromptQL's routes, MCP and Ray's workers all use it. The `service` stores
a command as a job before it queues it, so that any process can finish it. There an `attempt` runs the command, gathers
its `events`, has the `writer` store them, and wakes the `watchers`.
"""
