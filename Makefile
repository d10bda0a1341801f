# Needs only Python 3.11 or later. `make demo PYTHON=python3.12` picks which.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-browser test-fuzzing test-packaging test-scaled-out bench lint format lock

demo: .venv/installed
	$(BIN)/tessera demo $(ARGS)

# The tests start many processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

test: .venv/installed-dev
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: .venv/installed-dev
	$(PYTEST) -m slow $(ARGS)

# These need other programs, or start their own servers.
test-browser test-fuzzing test-packaging test-scaled-out: test-%: .venv/installed-dev
	$(BIN)/pytest tests/$(subst -,_,$*) $(ARGS)

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run
	$(BIN)/python manage.py spectacular --validate --fail-on-warn >/dev/null

format: .venv/installed-dev
	$(BIN)/ruff check --fix --quiet --exit-zero .
	$(BIN)/ruff format .

# Pins every dependency again after a change to pyproject.toml. Needs uv.
PIN := uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-annotate \
	--custom-compile-command "make lock"
lock:
	$(PIN) -o requirements.txt
	$(PIN) --extra dev -c requirements.txt -o requirements-dev.txt

.venv/installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Tessera needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@
