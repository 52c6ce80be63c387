"""Decides which version is better. This code asks an `Evaluator` for runs, and does no I/O."""
