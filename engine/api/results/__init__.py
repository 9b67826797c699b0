"""The results of a run: reports, comparisons, curves, the lexicon, translations and exports."""
