"""Puts results into Markdown, for pull requests."""
