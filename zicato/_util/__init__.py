"""Provides helpers that know nothing of boards, runs or verdicts."""
