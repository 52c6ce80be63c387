"""Evolve, which plays rounds of proposing, comparing and promoting."""
