"""From history to the next rule set."""
