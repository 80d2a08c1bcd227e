"""The ways into Planloom other than Python. Each is a thin layer over `Engine`, and none runs a plan its own way."""
