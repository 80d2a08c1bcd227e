"""Measuring plans against known answers."""
