"""Deciding who is better. Everything here asks an `Arena` for runs, and does no I/O itself."""
