"""Make one run: call the harness in a process of its own, then its graders in another."""
