"""Phrase tables: induction from a lexicon, word alignment, phrase extraction and scoring."""
