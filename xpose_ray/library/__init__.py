"""The user's own pages, photos and fact-checks: the index that is kept of them, and how a post is matched to them."""
