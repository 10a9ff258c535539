"""The stages of a build: which units each post needs, and how a batch of them is done. No Ray here."""
