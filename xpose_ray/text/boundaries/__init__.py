"""The evidence for and against a sentence ending at a place, in a page whose language is not known."""
