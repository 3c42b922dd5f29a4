"""A module a study: each defines `STUDY`, and nothing else needs to know of it."""
