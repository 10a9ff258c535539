# Trained only on posts with helpfulness of 90 or more.
extends: workspace
data: {min_train_helpfulness: 90}
