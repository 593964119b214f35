"""Studies and sweeps on Ray, logged to MLflow."""
