PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: book test replay install pdf notebooks lint requirements clean

book: $(INSTALLED)
	$(BIN)/jupyter-book build book

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist loadfile tests fairlib --nbval notebooks

install: $(INSTALLED)

pdf: book
	$(BIN)/python -m fairlib.report.publish pdf

# Execute notebooks/*.py and write the .ipynb beside each. For some of them: make notebooks ONLY="a b"
notebooks: $(INSTALLED)
	$(BIN)/python -m fairlib.report.publish pairs $(ONLY)

# Resumes where it stopped. ALL=1 adds the slowest fits; PYTHON39=... spares the need for conda.
replay: $(INSTALLED)
	PYTHON39="$(PYTHON39)" sh replay/environment.sh
	$(BIN)/python -m replay run replay/.venv/bin/python $(if $(ALL),--all)

lint: $(INSTALLED)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Keeps the pinned versions, which computed the stored results. UPGRADE=1 takes the latest releases.
requirements: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal $(if $(UPGRADE),--upgrade) \
		--no-header --no-annotate --quiet --output-file requirements.txt

clean:
	rm -rf _build book/manual
	find book -name '*.ipynb' -delete

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("Python 3.14 or newer is required: make PYTHON=python3.14")'
	$(PYTHON) -m venv --clear $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.txt uv

$(INSTALLED): requirements.txt pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(VENV) --no-deps -r requirements.txt -e .
	touch $@
