"""The live services. A field of `SearchSettings` makes one known."""
