"""Reads a harness's source code: snapshots of it, their differences, and its versions in git."""
