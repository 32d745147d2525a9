"""From files to `Images` and `Dataset`."""
