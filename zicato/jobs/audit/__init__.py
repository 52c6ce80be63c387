"""The audit and the preflight, which measure a board's noise and its response to a change."""
