"""Making one run: the harness in a process of its own, then its graders in another."""
