"""The rulesift agent: polls, reads alarms, applies the rules and reports."""
