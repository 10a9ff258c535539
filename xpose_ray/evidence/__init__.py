"""The stages, each in a folder of its own. `stages.py` lists them in order."""
