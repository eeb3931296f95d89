"""The settings, the policy for each model, and what is known of particular harnesses."""
