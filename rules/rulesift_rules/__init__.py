"""What the agent and the miner share: rule sets, and how they are stored and matched."""
