"""Fitting a detector, sweeping its settings, and saving it as a model."""
