# Without the evidence that the image found.
extends: workspace
detector: {routes: [text]}
