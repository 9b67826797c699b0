"""Reading and writing the files of fairseq, without importing it. `engine.fairseq` runs the toolkit itself."""
