"""Build and reuse checkouts, the private copies of the repository in which runs take place.

`frozen.py` reads the project once. `checkout.py` combines that copy with a generation's snapshot.
`pool.py` hands checkouts to runs, and notices when a run writes to one.
"""
