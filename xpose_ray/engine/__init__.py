"""Finds the units of work that posts are missing, and has them done. It knows no stage by name."""
