# Without the stream from the image to the evidence.
extends: workspace
detector:
  name: trent
  trent: {streams: [text_evidence, text_image]}
