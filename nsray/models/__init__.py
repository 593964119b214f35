"""The neural models, one subpackage for each kind, with their registry and saved format."""
