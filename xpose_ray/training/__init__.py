"""Fitting, scoring and saving a detector."""
