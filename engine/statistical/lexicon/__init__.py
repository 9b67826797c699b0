"""Bilingual lexicon induction from two monolingual corpora."""
