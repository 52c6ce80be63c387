"""Calling models: providers, usage, and telling an outage from a fault."""
