"""Work that happens outside the recorded graph, so that the export keeps only its result for the example."""
