# `gpu`, with the protocol of the X-POSE paper to the letter.
extends: gpu
image_text:
  enabled: false
image_origin:
  enabled: false
stances:
  enabled: false
judge:
  kind: vlm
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
  # The paper filters none of these leaks. Each report counts those that it finds.
  later_pages: true
  use_modified_date: false
  fact_checks: true
  copies: true
  group_duplicates: false
  conflicting_labels: keep
evaluate:
  seeds: [0]
