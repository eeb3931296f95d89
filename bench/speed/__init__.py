"""What the proxy costs, beside no proxy, nginx and LiteLLM. `docs/speed.md` has the method and the figures."""
