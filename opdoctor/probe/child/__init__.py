"""Code that runs inside a probe: standard library only, Python 3.7 or later."""
