# Evidence stays in the search's order.
extends: workspace
detector: {rerank: false}
