"""The two papers' recipes: deep networks trained by descent, as presets of the one engine."""
