"""Downloading pages, and reading their text and dates."""
