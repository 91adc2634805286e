"""The search for IF-THEN fault rules."""
