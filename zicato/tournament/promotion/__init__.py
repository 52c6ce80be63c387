"""The final of a round, which decides whether the finalist replaces the champion."""
