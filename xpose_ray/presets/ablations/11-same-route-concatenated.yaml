# Text and image each see only their own evidence, and features are concatenated.
extends: workspace
detector:
  name: trent
  trent: {same_route_only: true, fusion: concatenate}
