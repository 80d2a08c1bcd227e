"""Showing records to people: safe text, Markdown, highlighting and diffs for every screen, and notebooks' HTML."""
