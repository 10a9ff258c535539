# Concatenation in place of relational fusion.
extends: workspace
detector:
  name: trent
  trent: {fusion: concatenate}
