"""The web page at /. Python computes its content; the scripts in static/ display it."""
