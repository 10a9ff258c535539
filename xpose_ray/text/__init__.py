"""Sentences, terms, languages and near duplicates."""
