"""Finds the value under a span marker, and writes a new one in the style of the old."""
