"""Editing a draft of the contract, for the forms, the copilot and MCP alike."""
