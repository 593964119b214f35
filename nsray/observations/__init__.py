"""Every kind of observation, with its likelihood."""
