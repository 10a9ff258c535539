"""Search providers, and the merging of what they find."""
