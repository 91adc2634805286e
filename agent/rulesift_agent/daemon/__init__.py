"""The live agent."""
