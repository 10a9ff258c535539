# MR2's evidence (section 3.3 of its paper): the image finds captions, and the text finds images.
image_text: {enabled: false}
image_origin: {enabled: false}
claims: {enabled: false}
stances: {enabled: false}
search:
  text_providers: []
  image_providers: [recorded]
  visual_providers: [recorded]
  results_per_route: 20
excerpts: {enabled: false}
captions: {enabled: true}
visual_evidence: {enabled: true, results_per_post: 10}
# The paper leaves out the sites on a list of fake news, and not social platforms. Name yours in `credibility.lists`.
credibility: {exclude_social: false}
encoder: {kind: pair}
data:
  other_languages: false
  # The paper filters none of these leaks. Each report counts those that it finds.
  later_pages: true
  use_modified_date: false
  fact_checks: true
  copies: true
  group_duplicates: false
  conflicting_labels: keep
# The first five of each kind, in the search's order.
detector: {name: trent, m: 5, m_visual: 5, rerank: false}
tune:
  space: {detector: {m: null}}
evaluate:
  conditions: [configured]
  seeds: [0, 1, 2, 3, 4]
