# Multilingual E5 for the post's text and the evidence, in place of CLIP's text tower.
extends: workspace
encoder:
  post_text: {model: intfloat/multilingual-e5-large, prefix: "query: ", max_tokens: 512}
  evidence: null
