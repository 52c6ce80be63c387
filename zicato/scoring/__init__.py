"""Turns a run into a loss, and losses into a generation's scalar. Lower is better."""
