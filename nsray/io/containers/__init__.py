"""Tables inside HDF5, JSON and NumPy files."""
