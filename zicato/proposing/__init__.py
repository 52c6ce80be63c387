"""Who suggests the next change, and what they may know."""
