"""What may change in a harness: snapshots, the points marked in them, and patches to those."""
