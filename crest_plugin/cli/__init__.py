"""The ``crest`` command: parsing and printing only."""
