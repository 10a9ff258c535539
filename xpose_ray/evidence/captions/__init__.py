"""What a page says of one of its images (MR2, section 3.3.1)."""
