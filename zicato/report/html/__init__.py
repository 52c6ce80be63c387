"""Renders the results of an epoch or of a gate as a self-contained HTML page."""
