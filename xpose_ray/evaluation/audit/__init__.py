"""Leaks and shortcuts in a labelled set."""
