"""The guard, live: its protocols, its store and its dashboard."""
