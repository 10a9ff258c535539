"""The HTTP API, and the queue through which `xpose serve` checks new posts."""
