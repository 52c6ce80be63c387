"""A run's trace: its turns, model calls and tool calls, in order."""
