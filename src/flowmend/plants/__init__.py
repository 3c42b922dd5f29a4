"""Plants for the guard, and the guard.toml that describes one."""

from flowmend.plants.build import build_guard

__all__ = ["build_guard"]
