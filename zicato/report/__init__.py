"""Turns events, results and stored records into text and pages.

Nothing here can change a score or a decision.
"""
