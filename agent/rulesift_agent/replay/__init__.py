"""The agent on recorded traces."""
