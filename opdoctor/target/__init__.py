"""The machine under diagnosis: its files, its loader's settings and its Python."""
