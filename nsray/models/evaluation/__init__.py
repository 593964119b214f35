"""The test data and the study report that the model kinds share."""
