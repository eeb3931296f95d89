"""Runs real agent frameworks behind the proxy, offline, against a scripted model. See docs/frameworks.md."""
