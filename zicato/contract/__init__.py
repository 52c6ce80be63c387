"""What users write: settings, board, brief and scoring, and the hash that identifies them."""
