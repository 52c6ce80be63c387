"""Fork servers, which give each run a process of its own. This guards against accidents only."""
