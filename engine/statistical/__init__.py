"""Count-based models: lexicon induction and phrase-based statistical machine translation."""
