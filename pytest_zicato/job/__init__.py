"""Runs a job, such as evolve or the gate, inside a pytest session."""
