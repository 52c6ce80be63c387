"""Deciding on a board that is a sample of the tasks that the agent will meet."""
