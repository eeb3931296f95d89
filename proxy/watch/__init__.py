"""Tells people and programs what happened, and takes an operator's orders. A failure here never fails a request."""
