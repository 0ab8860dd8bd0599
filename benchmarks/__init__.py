"""Speed and accuracy against peers. Each module is a command that writes results/NAME.json."""
