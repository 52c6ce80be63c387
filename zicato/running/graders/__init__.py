"""Grades a run with expectations and judges, in a separate process if they may hang or raise."""
