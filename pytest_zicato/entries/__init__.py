"""Runs entries as ordinary tests, outside any job."""
