"""Decoding with eager torch or CTranslate2, and the translator that applies a sequence generator to text."""
