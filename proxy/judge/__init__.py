"""A second model's opinion on whether a conversation is looping."""
