"""N-gram language models over words and over word classes."""
