# Social platforms and low-credibility sites are admitted.
extends: workspace
credibility: {enabled: false}
