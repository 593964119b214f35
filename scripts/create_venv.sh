#!/bin/sh
# scripts/create_venv.sh [DIRECTORY]: create a virtual environment, by default .venv, with the
# Python in .python-version. PYTHON names the interpreter if the search does not find it.
set -eu
read -r version <"$(dirname "$0")/../.python-version"
directory=${1:-.venv}

# Run each candidate, since a pyenv shim can be on PATH without an interpreter behind it.
has_version() {
  [ "$("$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)" = "$version" ]
}

if has_version "$directory/bin/python" && [ -x "$directory/bin/pip" ]; then
  exit 0
fi
if [ -n "${PYTHON:-}" ]; then
  set -- "$PYTHON"
else
  export PYENV_VERSION="$version"
  set -- "python$version" python3 python "$(uv python find --system "$version" 2>/dev/null || true)"
fi
for python; do
  if has_version "$python"; then
    if [ -f "$directory/pyvenv.cfg" ]; then
      echo "Replacing $directory, which is not a working Python $version environment." >&2
      exec "$python" -m venv --clear "$directory"
    fi
    exec "$python" -m venv "$directory"
  fi
done
cat >&2 <<END
nsray needs Python $version, and ${PYTHON:-python$version} is missing or is another version.
Install it with "uv python install $version", "pyenv install $version" or your package manager,
and run this again. If it is not on PATH, set PYTHON=/path/to/python$version.
END
exit 1
