"""From a post's evidence to its verdict."""
