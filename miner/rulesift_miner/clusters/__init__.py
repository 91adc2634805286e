"""The search for clusters of false alarms."""
