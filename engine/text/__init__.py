"""Reading corpora, tokenizing them into words and subwords, and storing lines."""
