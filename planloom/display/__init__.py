"""Showing records to people: safe text for any screen, and HTML for notebooks."""
