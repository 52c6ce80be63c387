"""Where a round's challengers come from: proposers, recombination and the user's own changes."""
