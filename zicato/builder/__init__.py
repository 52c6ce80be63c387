"""Edits a draft of the contract. The web forms, the copilot and MCP share its operations."""
