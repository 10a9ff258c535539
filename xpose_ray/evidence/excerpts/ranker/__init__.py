"""The excerpt selector that needs no VLM, and the word matching that it lends to others."""
