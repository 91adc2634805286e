"""A followed file: each complete line once, through crashes and rotation."""
