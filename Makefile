OUT ?= runs/quick
# Python compiles the modules that are imported; compiling all of them doubles the install time.
PIP_INSTALL = .venv/bin/python -m pip install --quiet --no-compile --constraint constraints.txt
REQUIREMENTS = pyproject.toml constraints.txt .python-version

.PHONY: install run test lint

# Everything, with the kernels of the two most common commands compiled
install: .venv/installed-dev
	.venv/bin/nsray solve FSU2R >/dev/null
	.venv/bin/nsray infer data-2025 >/dev/null

.venv/installed-cluster: $(REQUIREMENTS)
	@scripts/create_venv.sh
	$(PIP_INSTALL) --editable '.[cluster]'
	@touch $@

.venv/installed-dev: $(REQUIREMENTS)
	@scripts/create_venv.sh
	$(PIP_INSTALL) --editable '.[cluster,dev]'
	@touch $@ .venv/installed-cluster

run: .venv/installed-cluster
	.venv/bin/nsray run configs/quick.yaml --out $(OUT)

test: .venv/installed-dev
	.venv/bin/pytest

lint: .venv/installed-dev
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports
