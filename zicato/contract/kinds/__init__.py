"""The kinds of expectation. Each is one class behind the interface in `base.py`."""
