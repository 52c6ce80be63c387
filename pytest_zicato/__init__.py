"""The pytest side of zicato. Its public surface is its flags and the hooks in `hookspecs`.

PYTEST_DONT_REWRITE: a remote worker imports this before pytest starts, which would warn.
"""
