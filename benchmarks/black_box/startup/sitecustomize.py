"""Python runs this as it starts, so every process that has this folder on its path gets the stand-ins."""

from benchmarks.black_box.substitution import install

install()
