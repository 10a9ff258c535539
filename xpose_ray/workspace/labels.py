"""The names that verdicts and reviews use beside a workspace's own classes."""

UNSURE = "unsure"
MISLEADING = "misleading"
NOT_MISLEADING = "not misleading"
BINARY_CLASSES = [NOT_MISLEADING, MISLEADING]

# Why a verdict is `unsure`, by its `reason`.
UNSURE_BECAUSE = {
    "no_evidence": "No usable quote was found.",
    "nothing_to_read": "The model needs a text or an image that this post lacks.",
    "uncertain": "The probability is in the uncertain band.",
    "no_judge": "No model or judge was set.",
    "judge_failed": "The judge gave no usable answer.",
    "not_built": "The post's build failed or reached the spending cap.",
    "unreadable": "The row could not be read as a post.",
}
