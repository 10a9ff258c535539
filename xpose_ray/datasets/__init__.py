"""From a workspace to what a detector learns from: labels, splits, visible evidence and arrays."""
