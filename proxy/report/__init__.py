"""Tells people and programs what happened. A failure here never fails a request."""
