"""Scores on test posts: the papers' experiments, comparisons, reports and the audit."""
