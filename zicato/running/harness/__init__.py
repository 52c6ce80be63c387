"""The harness's part of a run: the program that calls it, and the conversation with it."""
