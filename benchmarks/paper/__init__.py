"""The CREST paper's recognition experiments on N-CARS."""
