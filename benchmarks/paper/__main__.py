"""All of the paper's recognition tables, from one pool of runs."""

from benchmarks.paper import steps, table1, table6
from benchmarks.paper.runs import main

if __name__ == "__main__":
    main(table1, table6, steps)  # the longest runs first
