# The excerpt VLM's summary of each page in place of its excerpt.
extends: workspace
data: {evidence: summaries}
