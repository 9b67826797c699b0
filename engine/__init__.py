"""Multi-agent cross-translated diversification (MACD) for unsupervised machine translation."""
