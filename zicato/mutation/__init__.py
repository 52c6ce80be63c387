"""Finds the points of a harness that may change, and applies patches to them."""
