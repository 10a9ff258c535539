"""What the benchmarks share that run `xpose` as a user would, with stand-ins only for models and outside services."""
