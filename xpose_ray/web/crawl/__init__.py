"""The crawler: many hosts at once, and each one gently."""
