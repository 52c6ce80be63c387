"""Give each run a process of its own, forked from a server that has done the imports.

This guards against accidents, and is not a sandbox. Start with `client.py` and `server.py`.
"""
