"""Runs jobs and entries on pytest-xdist's workers. No other package knows xdist."""
