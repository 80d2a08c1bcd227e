"""`planloom doctor`: what works, learned before real work depends on it."""
