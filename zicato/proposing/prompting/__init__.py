"""Builds the prompts and the tools for a proposing model, and reads its replies."""
