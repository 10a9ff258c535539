"""Vision-language models behind one small interface, and the prompts that they are given."""
