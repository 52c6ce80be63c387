"""From a run's record to its loss, and from losses to a generation's scalar. Lower is better."""
