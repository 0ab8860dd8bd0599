PYTHON ?= $(shell command -v python3 || echo python)
BIN := .venv/bin
INSTALLED := .venv/.installed
OLD_SPIKINGJELLY := .venv/spikingjelly-0.0.0.0.14

.PHONY: demo test test-old-spikingjelly lint

demo: $(INSTALLED)
	$(BIN)/crest demo

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

test-old-spikingjelly: $(INSTALLED) | $(OLD_SPIKINGJELLY)
	PYTHONPATH=$(OLD_SPIKINGJELLY) $(BIN)/pytest tests/hosts/test_spikingjelly.py tests/hosts/test_memory.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[neurobench,benchmarks,dev]'
	touch $@

$(OLD_SPIKINGJELLY): | $(INSTALLED)
	$(BIN)/python -m pip install --no-deps --target $@ spikingjelly==0.0.0.0.14
