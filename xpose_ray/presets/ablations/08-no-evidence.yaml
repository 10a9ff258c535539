# Without any evidence.
extends: workspace
detector: {m: 0}
tune: {space: {detector: {m: null}}}
