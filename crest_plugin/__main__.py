"""``python -m crest_plugin`` is the ``crest`` command."""

from crest_plugin.cli.main import main

if __name__ == "__main__":
    main()
