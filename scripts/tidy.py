"""Runs clang-tidy on the files changed lately and their includers, or with --all on every file.

A file that has passed is not checked again until it, a header or the settings change.
"""

import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RECENT_COMMITS = 3


def lines_of(*command: str) -> list[str]:
    return subprocess.check_output(command, cwd=ROOT, text=True).splitlines()


def inputs_by_source(build: Path) -> dict[Path, list[Path]]:
    """Each compiled source of ours, with itself and the headers of ours that it includes."""
    found = {}
    for entry in "\n".join(lines_of("ninja", "-C", str(build), "-t", "deps")).split("\n\n"):
        files = [Path(os.path.normpath(build / line.strip())) for line in entry.splitlines()[1:]]
        ours = [file for file in files if file.is_relative_to(ROOT) and "venv" not in file.parts]
        if ours and ours[0] == files[0] and ours[0].exists() and not ours[0].is_relative_to(build):
            found[ours[0]] = ours
    return found


def changed_lately() -> set[Path]:
    start = lines_of("git", "rev-list", f"--max-count={RECENT_COMMITS + 1}", "HEAD")[-1]
    changed = lines_of("git", "diff", "--name-only", start)
    untracked = lines_of("git", "ls-files", "--others", "--exclude-standard")
    return {ROOT / name for name in changed + untracked}


def passes(build: Path, source: Path, inputs: list[Path]) -> bool:
    contents = b"".join(file.read_bytes() for file in [ROOT / ".clang-tidy", *inputs])
    receipt = build / "tidied" / hashlib.sha256(contents).hexdigest()
    if receipt.exists():
        return True
    command = ["clang-tidy-19", "--quiet", "-p", str(build), str(source)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    receipt.parent.mkdir(exist_ok=True)
    receipt.touch()
    return True


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    sources = inputs_by_source(build)
    if "--all" not in sys.argv:
        changed = changed_lately()
        sources = {source: inputs for source, inputs in sources.items() if changed & set(inputs)}
    print(f"clang-tidy: {len(sources)} files", flush=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda entry: passes(build, *entry), sources.items()))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
