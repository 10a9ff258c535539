"""Prepares a page's tree, so that trafilatura reads what a person sees."""
