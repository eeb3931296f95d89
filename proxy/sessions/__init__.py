"""Saved conversations: one reader a format, and the walk that puts a history before the breaker."""
