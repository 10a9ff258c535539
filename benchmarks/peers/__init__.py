"""Whole jobs, ours and other tools', that are timed as processes of their own."""
