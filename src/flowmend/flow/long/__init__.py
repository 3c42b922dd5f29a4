"""A long recording: cut into overlapping windows in time, each fitted alone, and joined again."""
