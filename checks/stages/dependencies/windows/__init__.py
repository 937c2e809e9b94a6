"""The same stage for DLLs: how each host searches, and what Windows' terse errors stand for."""
