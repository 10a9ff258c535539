# Trained only on posts with helpfulness of 80 or more.
extends: workspace
data: {min_train_helpfulness: 80}
