"""config.yaml: one module for each section."""
