"""MapReduce with custom partitioners."""
