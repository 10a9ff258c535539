# VERITE with its recorded search results and published CLIP vectors, as `true` against the rest.
image_text: {enabled: false}
image_origin: {enabled: false}
claims: {enabled: false}
stances: {enabled: false}
search: {text_providers: [recorded], image_providers: [recorded]}
# Its results are titles and snippets, which are excerpts already.
excerpts:
  selector: lead
  pool: {batch_size: 1024}
captions: {enabled: false}
encoder:
  kind: imported
  text: {model: sentence-transformers/all-MiniLM-L6-v2}
# The folds are by source article alone, and every recorded result is read.
data: {classes: binary, split: grouped, group_duplicates: false, conflicting_labels: keep, fact_checks: true, copies: true}
# With 700 training posts, the paper's batch of 512 makes two steps an epoch, and patience runs out before it learns.
# One row in three is true, and macro-F1 weighs both classes alike.
train: {batch_size: 64, balance_classes: true}
tune:
  space: {train: {learning_rate: null}}
evaluate: {seeds: [0]}
# The transformers are cut down, so that all nine detectors can be compared on a laptop.
detector:
  name: trent
  ecenet: {width: 256, feed_forward: 512}
  dt_transformer: {width: 128, feed_forward: 256}
  red_dot: {width: 128, layers: 2, feed_forward: 256}
  aitr: {width: 96, feed_forward: 192}
