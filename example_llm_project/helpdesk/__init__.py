"""A ticket router that asks a language model."""
