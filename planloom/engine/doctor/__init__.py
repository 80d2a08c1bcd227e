"""`planloom doctor --live`: one small request of each kind, to learn what works before real work depends on it."""
