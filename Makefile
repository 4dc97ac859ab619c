PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev,cluster
BIN := $(VENV)/bin
BOOTSTRAP := $(CURDIR)/.bootstrap
export UV ?= $(or $(shell command -v uv),$(BOOTSTRAP)/bin/uv)
PYTHON_VERSION := $(shell cat .python-version)
INSTALL_MARKER := $(VENV)/installed-$(EXTRAS)

.PHONY: demo install uv lint test test-slow

demo: install
	$(BIN)/bench run droughted --data demo --horizon 3 --budget 10s
	$(BIN)/bench report --out report

install: $(INSTALL_MARKER)

# Runs outside the checkout, where pyenv does not apply .python-version. Debian's python3 may lack venv but have pip.
uv:
	@command -v "$(UV)" >/dev/null || { cd / && \
	  if $(PYTHON) -m venv "$(BOOTSTRAP)"; then "$(BOOTSTRAP)/bin/python" -m pip install --quiet uv; \
	  else $(PYTHON) -m pip install --quiet --upgrade --target "$(BOOTSTRAP)" uv; fi; }

$(INSTALL_MARKER): pyproject.toml constraints.txt .python-version | uv
	test -e $(VENV)/pyvenv.cfg || "$(UV)" venv --python $(PYTHON_VERSION) $(VENV)
	@$(BIN)/python --version | grep -qF "Python $(PYTHON_VERSION)." || \
	  { echo "$(VENV) does not run Python $(PYTHON_VERSION). Remove it, or set VENV to another directory." >&2; exit 1; }
	"$(UV)" pip install --compile-bytecode --python $(BIN)/python --constraint constraints.txt --editable ".[$(EXTRAS)]"
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

test: install
	$(BIN)/pytest -q -n 2 -m "not slow"

test-slow: install
	$(BIN)/pytest -q -n 2 -m slow
