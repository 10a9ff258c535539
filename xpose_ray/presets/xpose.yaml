# `gpu`, with the protocol of the X-POSE paper to the letter.
extends: gpu
search:
  use_post_text: false
  generated_queries: 1
  results_per_route: 10
captions:
  enabled: false
encoder:
  strip_urls: true
  unit_length: false
data:
  images: first
  same_day_is_past: true
evaluate:
  seeds: [0]
