"""Compares the PTX validator with ptxas, on generated instructions. Fails if it rejects one that ptxas accepts."""

import argparse
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import generate
from generate import Case

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "crates/ptx/tests/fixtures"
# The first line is at module scope, and the second in each kernel.
MODULE_DECLARATIONS, KERNEL_DECLARATIONS = (FIXTURE_DIRECTORY / "declarations.txt").read_text().splitlines()
MUTATION_ISA = "9.0 sm_90a"
VERSIONS = "4.0 4.1 4.2 4.3 5.0 6.0 6.1 6.2 6.3 6.4 6.5 7.0 7.1 7.2 7.3 7.4 7.5 7.6 7.7 7.8 8.0 8.1 8.2 8.3 8.4 8.5 8.6 8.7 8.8"
# The highest target of each version, from that version on.
HIGHEST_TARGETS = {"4.0": "50", "4.1": "52", "4.2": "53", "5.0": "62", "6.0": "70", "6.1": "72", "6.3": "75", "7.0": "80",
                   "7.1": "86", "7.8": "90", "8.0": "90a", "8.6": "100a"}
TARGETS = "50 52 53 60 61 70 72 75 80 86 89 90 90a 100 100a 120 120a"
BATCH_SIZE = 1000


@dataclass
class Verdict:
    isa: str
    case: Case
    ptxas_error: str | None
    validator_error: str | None


def list_isas() -> Iterator[str]:
    target = ""
    for version in VERSIONS.split():
        target = HIGHEST_TARGETS.get(version, target)
        yield f"{version} sm_{target}"
    yield from (f"9.0 sm_{target}" for target in TARGETS.split())
    yield from ["7.8 sm_89", "8.1 sm_89", "8.4 sm_89", "6.3 sm_70", "7.0 sm_75"]


def format_header(isa: str) -> str:
    version, target = isa.split()
    return f".version {version} .target {target} .address_size 64 {MODULE_DECLARATIONS}"


def format_kernel_declarations(isa: str) -> str:
    has_b128 = isa.split()[0] >= "8.3" and int(re.findall(r"\d+", isa)[2]) >= 70
    return KERNEL_DECLARATIONS if has_b128 else KERNEL_DECLARATIONS.replace(".reg .b128 %b128;", "")


def assemble_kernel(ptxas: str, path: Path, isa: str, body: str) -> subprocess.CompletedProcess[str]:
    path.write_text(f"{format_header(isa)} .entry k(.param .u32 p) {{ {format_kernel_declarations(isa)} {body} }}\n")
    target = isa.split()[1]
    arch = target if int(re.findall(r"\d+", target)[0]) >= 75 else "sm_75"
    command = [ptxas, f"-arch={arch}", "-w", "-o", path.with_suffix(".cubin"), path]
    return subprocess.run(command, capture_output=True, text=True, errors="replace")


def run_ptxas(ptxas: str, path: Path, isa: str, cases: list[Case]) -> list[str | None]:
    """Returns the first error of each of the leading cases. The line of a case is its index plus 2."""
    # The unknown instruction stops ptxas before it generates code.
    result = assemble_kernel(ptxas, path, isa, "unknown;\n" + "".join(f"{case.instruction};\n" for case in cases))
    errors: list[str | None] = [None] * len(cases)
    for line, severity, message in re.findall(r"line (\d+); (error|fatal) +: (.*)", result.stderr):
        index = int(line) - 2
        if 0 <= index < len(cases):
            errors[index] = errors[index] or message
            if severity == "fatal":
                return errors[: index + 1]
    if result.returncode > 0 and "aborted due to errors" in result.stderr:
        return errors
    # After a crash, the cases up to the last error have been checked. The case that crashes counts as an error.
    checked_count = max((index for index, error in enumerate(errors) if error), default=0)
    if checked_count:
        return errors[:checked_count]
    return ["crash"] if len(cases) == 1 else run_ptxas(ptxas, path, isa, cases[: len(cases) // 8 or 1])


def run_validator(validator: str, path: Path, isa: str, cases: list[Case]) -> list[str | None]:
    declarations = format_kernel_declarations(isa)
    kernels = (f".entry k{index}(.param .u32 p) {{ {declarations} {case.instruction}; }}\n" for index, case in enumerate(cases))
    path.write_text(f"{format_header(isa)} .entry k() {{}}\n{''.join(kernels)}")
    output = subprocess.run([validator, path], stdout=subprocess.PIPE, text=True, check=True).stdout
    errors = {int(line) - 2: message for line, message in re.findall(r"PTX line (\d+): (.*)", output)}
    assert -1 not in errors, output
    return [errors.get(index) for index in range(len(cases))]


def compare_cases(options: argparse.Namespace, path: Path, isa: str, cases: list[Case]) -> Iterator[Verdict]:
    cases = list({case.instruction: case for case in reversed(cases)}.values())
    ptxas_errors: list[str | None] = []
    while len(ptxas_errors) < len(cases):
        ptxas_errors += run_ptxas(options.ptxas, path, isa, cases[len(ptxas_errors) :][:BATCH_SIZE])
    for case, ptxas_error, validator_error in zip(cases, ptxas_errors, run_validator(options.validator, path, isa, cases)):
        if validator_error and not ptxas_error and assemble_kernel(options.ptxas, path, isa, f"{case.instruction};").returncode:
            ptxas_error = "code generation fails"
        yield Verdict(isa, case, ptxas_error, validator_error)


def collect_verdicts(options: argparse.Namespace, path: Path) -> Iterator[Verdict]:
    rng = random.Random(options.seed)
    forms = [form for form in generate.read_forms() if re.fullmatch(options.opcodes, form.opcode)]
    if "versions" in options.parts:
        for isa in list_isas():
            yield from compare_cases(options, path, isa, list(generate.generate_table_cases(forms, rng, options.scale)))
    for part, mutate in [("modifiers", generate.generate_modifier_mutations), ("operands", generate.generate_operand_mutations)]:
        if part in options.parts:
            yield from compare_cases(options, path, MUTATION_ISA, list(mutate(forms, rng, options.scale)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ptxas", default="ptxas")
    parser.add_argument("--validator", required=True, help="the path of cutape-ptx's example `validate`")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=int, default=1, help="a factor for the number of instructions")
    parser.add_argument("--opcodes", default=".*", help="a regular expression")
    parser.add_argument("--parts", nargs="+", default=["versions", "modifiers", "operands"])
    parser.add_argument("--differences", type=Path, help="write each difference to this file")
    parser.add_argument("--sample", type=Path, help="write ptxas's verdicts on a random sample to this file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        verdicts = list(collect_verdicts(options, Path(directory) / "cases.ptx"))

    valid = [verdict for verdict in verdicts if not verdict.ptxas_error]
    invalid = [verdict for verdict in verdicts if verdict.ptxas_error]
    false_rejections = [verdict for verdict in valid if verdict.validator_error]
    misses = [verdict for verdict in invalid if not verdict.validator_error]
    print(f"ptxas accepts {len(valid)} instructions, of which the validator rejects {len(false_rejections)}")
    print(f"ptxas rejects {len(invalid)} instructions, of which the validator accepts {len(misses)}")
    differences = [
        f"{kind}\t{verdict.isa}\t{verdict.case.mutation}\t{verdict.case.instruction}\t{verdict.ptxas_error or verdict.validator_error}\n"
        for kind, group in [("false rejection", false_rejections), ("miss", misses)]
        for verdict in group
    ]
    sys.stdout.writelines(differences[: min(len(false_rejections), 10)])
    if options.differences:
        options.differences.write_text("".join(differences))
    if options.sample:
        rng = random.Random(options.seed)
        options.sample.write_text("".join(sorted(
            f"{verdict.isa}\t{'rejected' if verdict.ptxas_error else 'accepted'}\t{verdict.case.instruction}\n"
            for verdict in rng.sample(valid, 2000) + rng.sample(invalid, 2500)
        )))
    return int(bool(false_rejections))


if __name__ == "__main__":
    sys.exit(main())
