"""What is particular to `check`: its settings, its import and its table of results."""
