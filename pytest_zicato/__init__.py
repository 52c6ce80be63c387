"""Runs zicato inside pytest. The public surface is the flags and the hooks in `hookspecs`.

PYTEST_DONT_REWRITE: a remote worker imports this before pytest starts, which would warn.
"""
