"""Saved plans that a server runs on a cron expression, and the messages that it sends about them.

`api` is `engine.schedules`. The `scheduler` makes a stored job of each due time that `cron` gives, and follows its run.
What became of the run is stored as deliveries, which the `sender` retries until they arrive: `messages` writes them,
and `destinations` hands them to Apprise. Each step is one transaction, so any server can take the next.
"""
