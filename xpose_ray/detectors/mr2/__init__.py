"""The models of the MR2 paper: one that reads evidence, six that read the post alone, and six that read its replies."""
