"""Rules, rewritten for other tools. What a tool cannot express is left out, never widened."""
