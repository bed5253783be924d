"""The policy player."""
