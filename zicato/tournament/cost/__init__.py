"""Estimates of how many runs a job takes, made by playing it with simulated results."""
