"""Our own routes: the JSON API and the dashboard."""
