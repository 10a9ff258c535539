# Without the stream from the text to the evidence.
extends: workspace
detector:
  name: trent
  trent: {streams: [image_evidence, text_image]}
