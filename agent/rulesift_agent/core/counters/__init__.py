"""From counter readings to incidents: rates, windows, features, rules."""
