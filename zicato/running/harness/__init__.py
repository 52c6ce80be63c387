"""Call the harness: `conversation.py` is the client, and `program.py` runs in the fork server."""
