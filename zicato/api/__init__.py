"""The Python API. It runs each job in a pytest process, so the results are those of the flags."""
