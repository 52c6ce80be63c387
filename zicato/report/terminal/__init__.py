"""Events and results as lines for a terminal."""
