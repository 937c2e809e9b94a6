"""Everything that runs foreign code: child processes, the compiler and its cache."""
