"""Decides what a proposer may see of the board, the graders and earlier runs."""
