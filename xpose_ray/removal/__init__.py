"""Works out what goes with a post, a page or a fact-check. `workspace/erasure.py` then deletes it."""
