# Without the evidence that the text found.
extends: workspace
detector: {routes: [image]}
