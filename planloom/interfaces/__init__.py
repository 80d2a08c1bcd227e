"""The ways into Planloom other than Python. Each is thin, over the public calls of `Engine`."""
