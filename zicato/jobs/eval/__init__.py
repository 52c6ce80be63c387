"""Eval and compare: score one or more variants of the harness on the same entries and seeds."""
