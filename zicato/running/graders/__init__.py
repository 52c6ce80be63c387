"""Grading a run with expectations and judges, in a process of their own."""
