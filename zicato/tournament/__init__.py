"""Deciding who is better. Everything here asks an `Evaluator` for runs, and does no I/O itself."""
