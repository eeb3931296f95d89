"""Real harnesses against a scripted model, directly and through the proxy. See docs/harnesses.md."""
