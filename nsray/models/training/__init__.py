"""The training loops, optimizers and calibration fits that the model kinds share."""
