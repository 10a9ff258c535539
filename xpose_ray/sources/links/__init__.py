"""Posts and pages that a user names by their web address."""
