"""The modes that spend runs. Each takes a runner and a listener, and returns a result."""
