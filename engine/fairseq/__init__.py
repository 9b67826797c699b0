"""Running Meta's fairseq on current Python and torch. `engine.formats.fairseq` reads and writes its files."""
