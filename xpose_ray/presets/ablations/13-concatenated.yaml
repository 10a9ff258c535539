# Concatenation in place of relational fusion.
extends: workspace
detector:
  trent: {fusion: concatenate}
