PYTHON ?= python3
VENV ?= .venv

.PHONY: demo test lint clean

demo: $(VENV)/.runtime
	$(VENV)/bin/rulesift demo

test: $(VENV)/.test
	$(VENV)/bin/pytest --numprocesses 3 --dist loadfile

lint: $(VENV)/.test $(VENV)/.lint
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

clean:
	rm -rf $(VENV) demo dist

$(VENV)/.runtime: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable .
	touch $@

# One for each extra in pyproject.toml: `make .venv/.benchmarks`.
$(VENV)/.%: $(VENV)/.runtime
	$(VENV)/bin/pip install --quiet --editable '.[$*]'
	touch $@
