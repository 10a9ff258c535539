"""The review page, and the report that is sent on from it."""
