"""Posts, pages and files that a user names by their web address."""
