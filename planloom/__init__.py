"""Planloom: a model writes a Python plan, a sandbox runs it, and every run replays."""
