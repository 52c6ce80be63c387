"""Calls models, counts their usage, and tells an outage from a fault of the harness."""
