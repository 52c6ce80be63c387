"""Implements the built-in proposers, and the adapters for those that users write.

Each implements `zicato.proposing.request.Proposer`. A new kind also needs its setting and its
capabilities in `zicato.contract.proposer`, and a case in `create_proposer` of the evolve job.
"""
