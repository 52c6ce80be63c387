"""Paired runs of two versions, and the tests that ask for as many pairs as they need."""
