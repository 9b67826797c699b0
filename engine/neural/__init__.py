"""The Transformer: its data structures, training loop and search. Independent of runs and the database."""
