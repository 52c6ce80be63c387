"""Asks a proposer for the next change to the harness, and limits what the proposer may see."""
