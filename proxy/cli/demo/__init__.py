"""A scripted model and a tiny agent, so that the proxy can be seen at work without a GPU."""
