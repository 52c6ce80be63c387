"""What a proposing model is sent, which tools it has, and how its reply is read."""
