"""Reads users' tables, in any supported format, into records."""
