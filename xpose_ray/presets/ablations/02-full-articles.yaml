# Whole articles in place of excerpts, through a long-context encoder.
extends: workspace
data: {evidence: articles}
encoder:
  evidence: {model: Alibaba-NLP/gte-Qwen2-7B-instruct, pooling: last, max_tokens: 8192}
