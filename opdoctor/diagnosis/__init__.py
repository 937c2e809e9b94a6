"""A diagnosis runs one way: inputs, `Case`, checks, experiments, ranking, `Report`."""
