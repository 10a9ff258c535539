# Without the stream from the text to the image.
extends: workspace
detector:
  name: trent
  trent: {streams: [image_evidence, text_evidence]}
