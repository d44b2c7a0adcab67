"""The library's modules depend on one another only in the order that ARCHITECTURE.md gives."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "crates" / "stepsize" / "src"


def documented_order():
    table = (ROOT / "ARCHITECTURE.md").read_text(encoding="utf-8").split("## The library")[1].split("##")[0]
    return re.findall(r"^\| `(\w+)` \|", table, re.MULTILINE)


def homes():
    """The module of each name that the crate's root exports."""
    exports = re.findall(r"pub use (\w+)::([^;]+);", (SOURCE / "lib.rs").read_text(encoding="utf-8"))
    return {name: module for module, names in exports for name in re.findall(r"\w+", names)}


def modules_used(path):
    code = re.sub(r"//.*", "", path.read_text(encoding="utf-8")).split("#[cfg(test)]\nmod tests {")[0]
    names = re.findall(r"\w+", " ".join(re.findall(r"crate::(\{[^}]*\}|\w+)", code)))
    return {homes().get(name, name) for name in names}


def test_each_module_uses_only_those_beneath_it():
    order = documented_order()
    present = {path.stem for path in SOURCE.iterdir()} - {"lib", "fixture"}
    assert set(order) == present
    upward = {
        (str(path.relative_to(SOURCE)), used)
        for place, module in enumerate(order)
        for path in [*SOURCE.glob(f"{module}.rs"), *SOURCE.glob(f"{module}/**/*.rs")]
        if path.stem != "tests"
        for used in modules_used(path) - set(order[place:])
    }
    assert upward == set()
