"""The training loop (`trainer`), its optimizer and checkpoints, and the samplers of monolingual examples."""
