"""From a workspace to trained models and their scores: views, splits, sweeps and reports. No Ray here."""
