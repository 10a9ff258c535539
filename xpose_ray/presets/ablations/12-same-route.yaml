# Text and image each see only their own evidence.
extends: workspace
detector:
  trent: {same_route_only: true}
