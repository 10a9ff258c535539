# Text and image each see only their own evidence.
extends: workspace
detector:
  name: trent
  trent: {same_route_only: true}
