"""``crest.compare``: neurons side by side, on equal terms."""
