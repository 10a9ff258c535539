# Without the post's image.
extends: workspace
detector: {use_image: false}
