"""Every kind of DATA, read as a list of `Clip`."""
