"""Record a machine, and bring it back elsewhere as a target.

The modules that `collector` lists also run on that machine, joined into one script, so they
keep to Python 3.7 and the standard library.
"""

from ..text import Catalogue

say = Catalogue(__file__, "messages.toml")
