"""Usage: check.py DECLARATIONS_JSON RUNTIME_HANDLERS_JSON TOOLKIT_DIRECTORY...

Prints each difference between cutape's declarations and a toolkit, and fails if there is one that
known_differences.txt does not list.
"""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctype import CType, Field, Kind, parse_fields, parse_type
from layouts import compare_enum, compare_params
from toolkit import Interface, SharedObject, Toolkit

RETURN_KINDS = {
    "Status": {Kind.ENUM},
    "Number": {Kind.ENUM, Kind.INTEGER, Kind.POINTER, Kind.STRUCT},
    "Text": {Kind.POINTER},
    "Nothing": {Kind.VOID},
}
FUNCTION_TYPEDEF = re.compile(r"PFN_(\w+)_v(\d+)(_pt..)?")


@dataclass
class Resolution:
    """The export that cuGetProcAddress returns from `version` on."""

    version: int
    per_thread: bool
    name: str


@dataclass
class Function:
    returns: str
    # None for an untyped function.
    params: list[Field] | None
    resolutions: list[Resolution]


@dataclass
class Library:
    file_stem: str
    sonames: list[str]
    statuses: CType
    functions: dict[str, Function]


@dataclass
class RuntimeHandler:
    """The parameters that the emulated runtime reads from a call by a program of one major version."""

    name: str
    major_version: int
    params: list[Field]


def parse_library(value: dict[str, Any]) -> Library:
    functions = {
        function["name"]: Function(
            function["returns"],
            None if function["params"] is None else parse_fields(function["params"]),
            [Resolution(**resolution) for resolution in function["resolutions"]],
        )
        for function in value["functions"]
    }
    return Library(value["file_stem"], value["sonames"], parse_type(value["statuses"]), functions)


def parse_handler(value: dict[str, Any], driver: Library) -> RuntimeHandler:
    if driver_function := value.get("driver_function"):
        params = (driver.functions[driver_function].params or [])[: value["argument_count"]]
    else:
        params = parse_fields(value["params"])
    return RuntimeHandler(value["name"], value["major_version"], params)


def check_exports(library: Library, shared_object: SharedObject) -> Iterator[str]:
    if shared_object.soname not in library.sonames:
        yield f"the soname {shared_object.soname} is not declared"
    for version in shared_object.symbol_versions - {shared_object.soname}:
        yield f"the symbol version {version} differs from the soname {shared_object.soname}"
    for name in shared_object.exports - library.functions.keys():
        yield f"{name} is exported by {library.file_stem}, and is not declared"


def check_functions(library: Library, interface: Interface, all_names: set[str]) -> Iterator[str]:
    for name, actual in interface.functions.items():
        # A header includes those of other libraries.
        if name not in all_names:
            yield f"{name} is in a header, and is not declared"
        if not (declared := library.functions.get(name)) or not actual.target:
            continue
        if actual.target.kind not in RETURN_KINDS[declared.returns]:
            yield f"{name} returns {actual.target.kind}, and is declared to return {declared.returns}"
        elif declared.returns == "Status":
            yield from compare_enum(library.statuses, actual.target)
        if declared.params is not None:
            yield from compare_params(name, declared.params, actual.fields)


def check_proc_addresses(driver: Library, interface: Interface) -> Iterator[str]:
    """Each typedef `PFN_symbol_vVERSION` gives the first version and the signature of one variant of `symbol`."""
    for typedef_name, typedef in interface.function_typedefs.items():
        if not (match := FUNCTION_TYPEDEF.fullmatch(typedef_name)):
            continue
        symbol, version, per_thread = match[1], int(match[2]), bool(match[3])
        resolutions = driver.functions[symbol].resolutions if symbol in driver.functions else []
        exports = [each.name for each in resolutions if (each.version, each.per_thread) == (version, per_thread)]
        if not exports:
            yield f"cuGetProcAddress has no variant for {typedef_name}"
        elif (params := driver.functions[exports[0]].params) is not None:
            yield from compare_params(exports[0], params, typedef.fields)
        elif (export := interface.functions.get(exports[0])) and len(export.fields) != len(typedef.fields):
            yield f"cuGetProcAddress returns {exports[0]}, whose signature is not {typedef_name}"


def check_runtime_handlers(handlers: list[RuntimeHandler], interface: Interface) -> Iterator[str]:
    for handler in handlers:
        if actual := interface.functions.get(handler.name):
            # A function that returns a struct in memory has a hidden first parameter.
            params = [param for param in handler.params if param.name != "return_slot"]
            # One handler serves a function and its `Async` form, and only that form has the stream.
            if [param.name for param in params[len(actual.fields) :]] == ["stream"] and "Async" not in handler.name:
                params = params[:-1]
            yield from compare_params(handler.name, params, actual.fields)


def check_toolkit(toolkit: Toolkit, libraries: list[Library], handlers: list[RuntimeHandler]) -> set[str]:
    """Returns the differences, and prints what the toolkit has of each library."""
    differences: set[str] = set()
    all_names = {name for library in libraries for name in library.functions}
    for library in libraries:
        summary = []
        if shared_object := toolkit.read_shared_object(library.file_stem):
            differences.update(check_exports(library, shared_object))
            summary.append(f"{len(shared_object.exports)} exports")
        if interface := toolkit.read_interface(library.file_stem):
            differences.update(check_functions(library, interface, all_names))
            summary.append(f"{len(interface.functions.keys() & library.functions.keys())} prototypes")
            if library.file_stem == "libcuda.so":
                differences.update(check_proc_addresses(library, interface))
                summary.append(f"{len(interface.function_typedefs)} cuGetProcAddress variants")
            if library.file_stem == "libcudart.so":
                selected = [handler for handler in handlers if handler.major_version == toolkit.version // 1000]
                differences.update(check_runtime_handlers(selected, interface))
                summary.append(f"{sum(handler.name in interface.functions for handler in selected)} handlers")
        print(f"  {library.file_stem}: {', '.join(summary) or 'not installed'}")
    return differences


def main() -> int:
    declarations_path, handlers_path, *toolkit_directories = map(Path, sys.argv[1:])
    libraries = [parse_library(value) for value in json.loads(declarations_path.read_text())]
    driver = next(library for library in libraries if library.file_stem == "libcuda.so")
    handlers = [parse_handler(value, driver) for value in json.loads(handlers_path.read_text())]
    lines = Path(__file__).with_name("known_differences.txt").read_text().splitlines()
    known_patterns = [re.compile(line) for line in lines if line and not line.startswith("#")]
    exit_status = 0
    for directory in toolkit_directories:
        toolkit = Toolkit(directory)
        print(f"CUDA {toolkit.version // 1000}.{toolkit.version % 1000 // 10} in {directory}")
        differences = check_toolkit(toolkit, libraries, handlers)
        unexpected = [text for text in differences if not any(known.fullmatch(text) for known in known_patterns)]
        for text in sorted(unexpected):
            print(f"  error: {text}")
            exit_status = 1
        print(f"  {len(unexpected)} unexpected differences, {len(differences) - len(unexpected)} known")
    return exit_status


if __name__ == "__main__":
    sys.exit(main())
