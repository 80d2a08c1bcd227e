"""The HTTP API under `/v1`, as a thin layer over `Engine`. `interfaces/server.py` serves it."""
