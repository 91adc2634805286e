"""The `rulesift` command."""
