"""Models that classify a post from its vectors and those of its evidence. Plain torch, with no Ray."""
