"""What each of an evaluation's plots shows, by its file's name. Apart from the drawing, which needs matplotlib."""

PLOT_CAPTIONS = {
    "helpfulness.png": "Score by the least helpfulness of the test posts",
    "evidence_amount.png": "Score by the amount of evidence",
    "early_detection.png": "Score with only the first replies",
    "coverage.png": "Accuracy when only the surest posts are answered",
    "reliability.png": "Whether the probabilities can be taken at their word",
    "training_loss.png": "Training loss in each epoch",
    "validation_score.png": "Score on the validation posts after each epoch",
}
