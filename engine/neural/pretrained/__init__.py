"""Initialization from a Hugging Face model of the XLM, XLM-R or BERT families."""
