"""A Transformer that fairseq-train trains on the whole synthetic corpus for one direction, as in the paper."""
