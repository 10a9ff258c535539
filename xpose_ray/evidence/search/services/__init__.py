"""One module for each live service. A field of `SearchSettings` makes it known."""
