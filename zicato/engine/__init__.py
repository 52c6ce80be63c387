"""What all jobs share: scheduling runs within a budget, caching them, events and results."""
