"""Static models of the dynamic loaders: search, then bind."""
