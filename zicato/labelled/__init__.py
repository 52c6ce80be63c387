"""Uses the data that people already have: to fill a board, and to check a model grader."""
