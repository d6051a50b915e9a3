"""Generates valid and mutated PTX instructions from the table of forms, whose notation forms.txt describes."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

TABLE_PATH = Path(__file__).parents[2] / "crates/ptx/src/validation/forms.txt"
REGISTER_TYPES = "pred b8 b16 u16 s16 f16 b32 u32 s32 f32 f16x2 b64 u64 s64 f64 b128".split()
TYPE_PATTERN = re.compile(r"pred|[bus](1|2|4|8|16|32|64|128)|(b?f16|[us]16|f32|e4m3|e5m2)(x2)?|f64|tf32")
OTHER_OPERANDS = "1 1.5 0f3F800000 _ %tid.x %clusterid.x g g+4 s p k [%b64] [%f32] [g] [s] [p] -%b32 !%pred %v.x %v \
    {%b32} {%b16,%b16} {%b32,%b32} %b32|%pred".split()
# Valid operands for the patterns that the table does not constrain.
UNCONSTRAINED_OPERANDS = {"bra": "L", "call": "f", "isspacep": "%b64", "istypep": "%b64", "wgmma": "%b64", "cp": "%b32"}


@dataclass
class Slot:
    choices: list[str]
    is_optional: bool


@dataclass
class Form:
    opcode: str
    slots: list[Slot]
    patterns: list[str]


@dataclass(frozen=True)
class Case:
    instruction: str
    mutation: str


def parse_slot(text: str) -> Slot:
    choices = []
    for choice in text.strip("[]").split("|"):
        name = choice.split("@")[0]
        if match := re.fullmatch(r"(.*)<(\d+),(\d+),(\d+)>(.*)", name):
            choices += [f"{match[1]}{number}{match[5]}" for number in range(int(match[2]), int(match[3]) + 1, int(match[4]))]
        else:
            choices.append(name)
    return Slot(choices, text.startswith("["))


def read_forms() -> Iterator[Form]:
    macros: dict[str, str] = {}
    for line in TABLE_PATH.read_text().splitlines():
        if not line or line.startswith("#"):
            continue
        definition = re.fullmatch(r"\$(\w+) = (.*)", line)
        text = re.sub(r"\$(\w+)", lambda match: macros[match[1]], definition[2] if definition else line)
        if definition:
            macros[definition[1]] = text
            continue
        pattern, operands = text.split(" :")
        name, *words = pattern.split()
        opcodes, *fixed_words = name.split(".")
        slots = [parse_slot(word) for word in fixed_words + words if word[0] not in ".@~"]
        yield from (Form(opcode, slots, operands.split()) for opcode in opcodes.split("|"))


def get_bit_count(type_name: str) -> int:
    if type_name == "pred":
        return 32
    width = 8 if type_name.startswith("e") else int(re.findall(r"\d+", type_name)[0])
    return width * (2 if type_name.endswith("x2") else 1)


def create_value(pattern: str, opcode: str, modifiers: list[str], rng: random.Random) -> str:
    match = re.fullmatch(r"\W*_?=?(\w+)\+?(?:\*([\w/]+))?(\|p)?", pattern)
    assert match, pattern
    type_name, length, predicate = match.groups()
    if type_name.startswith("T"):
        types = [modifier for modifier in modifiers if TYPE_PATTERN.fullmatch(modifier)] + ["b32"] * 4
        type_name = types[int(type_name[1]) - 1]
    bit_count, count = get_bit_count(type_name), None
    if length == "parts":
        bit_count, count = bit_count // 2, 2
    elif length == "v":
        count = next((int(modifier[1]) for modifier in modifiers if re.fullmatch(r"[vx]\d", modifier)), None)
    elif length and "/" in length:
        shapes = [re.findall(r"\d+", modifier) for modifier in modifiers if re.fullmatch(r"m\d+n\d+k\d+", modifier)]
        first, second = (int((shapes or [[16, 8, 16]])[0]["mnk".index(axis)]) for axis in length[:2])
        count = max(1, first * second // int(length[3:]) // max(1, 32 // bit_count))
    elif length:
        count = int(length)
    register = "%pred" if type_name == "pred" else f"%b{max(bit_count, 32 if opcode.endswith('mma') else 8)}"
    value = "{" + ",".join([register] * count) + "}" if count else register
    return value + ("|%pred" if predicate and rng.random() < 0.3 else "")


def create_coordinates(opcode: str, modifiers: list[str]) -> str:
    counts = {"1d": 1, "2d": 2, "a1d": 2}
    if opcode == "cp":
        counts = {f"{count}d": count for count in range(1, 6)}
    count = next((counts[modifier] for modifier in modifiers if modifier in counts), 4)
    return "[%b64,{" + ",".join(["%b32"] * count) + "}]"


def create_operands(form: Form, modifiers: list[str], rng: random.Random) -> list[str]:
    operands = []
    for text in form.patterns:
        pattern, is_conditional, condition = text.partition("?")
        is_present = any(name in modifiers for name in condition.split("|")) if condition else rng.random() < 0.5
        if pattern == "..." or (is_conditional and not is_present):
            continue
        if pattern == "*":
            operands.append(UNCONSTRAINED_OPERANDS.get(form.opcode, "%b32"))
        elif pattern == "#":
            operands.append({"cp": "16", "setmaxnreg": "64", "wgmma": "1", "mma": "0"}.get(form.opcode, "128"))
        elif pattern == "[]":
            operands.append("[%b64]")
        elif pattern == "[,]":
            operands.append(create_coordinates(form.opcode, modifiers))
        else:
            operands.append(create_value(pattern, form.opcode, modifiers, rng))
    if form.opcode == "wgmma" and "sp" in modifiers and len(operands) > 4:
        operands[4] = "0"
    return operands


def choose_modifiers(form: Form, rng: random.Random, optional_probability: float) -> list[str]:
    slots = [slot for slot in form.slots if not slot.is_optional or rng.random() < optional_probability]
    return [rng.choice(slot.choices) for slot in slots]


def create_case(form: Form, modifiers: list[str], operands: list[str], mutation: str) -> Case:
    return Case(f"{'.'.join([form.opcode, *modifiers])} {', '.join(operands)}".strip(), mutation)


def generate_table_cases(forms: list[Form], rng: random.Random, scale: int) -> Iterator[Case]:
    for form in forms:
        for _ in range(scale * min(16, 1 + sum(len(slot.choices) - 1 + slot.is_optional for slot in form.slots))):
            modifiers = choose_modifiers(form, rng, rng.choice([0.15, 0.5]))
            yield create_case(form, modifiers, create_operands(form, modifiers, rng), "none")


def generate_modifier_mutations(forms: list[Form], rng: random.Random, scale: int) -> Iterator[Case]:
    words_by_opcode: dict[str, set[str]] = {}
    for form in forms:
        words = words_by_opcode.setdefault(form.opcode, set())
        words.update(choice for slot in form.slots for choice in slot.choices[:16])
    all_words = sorted(set().union(*words_by_opcode.values()))
    all_types = [word for word in all_words if TYPE_PATTERN.fullmatch(word)] + ["f33"]
    for form in forms:
        own_words = sorted(words_by_opcode[form.opcode] | {"ftz", "sat", "rn"})
        for _ in range(100 * scale):
            modifiers = choose_modifiers(form, rng, 0.2)
            index = rng.randrange(len(modifiers) or 1)
            word, old_word = rng.choice(rng.choice([own_words, own_words, all_words])), "".join(modifiers[index : index + 1])
            kind = rng.choice(["insert"] * 4 + ["replace"] * 4 + ["remove", "move", "move"]) if modifiers else "insert"
            if kind == "replace" and TYPE_PATTERN.fullmatch(old_word):
                word = rng.choice(all_types)
            if kind == "insert":
                modifiers.insert(rng.randint(index, len(modifiers)), word)
            elif kind == "replace":
                modifiers[index] = word
            else:
                word = modifiers.pop(index)
                if kind == "move":
                    modifiers.insert(rng.randint(0, len(modifiers)), word)
            yield create_case(form, modifiers, create_operands(form, modifiers, rng), f"{kind} .{word}")


def generate_operand_mutations(forms: list[Form], rng: random.Random, scale: int) -> Iterator[Case]:
    replacements = [f"%{name}" for name in REGISTER_TYPES] + OTHER_OPERANDS
    for form in forms:
        for _ in range(60 * scale):
            modifiers = choose_modifiers(form, rng, 0.15)
            operands = create_operands(form, modifiers, rng)
            index, operand = rng.randrange(len(operands) or 1), rng.choice(replacements)
            kind = rng.choice(["replace"] * 12 + ["remove", "append"]) if operands else "append"
            if kind == "append":
                operands.append(operand)
            elif kind == "remove":
                operand = operands.pop(index)[:8]
            elif operands[index].startswith("{") and operand[1:] in REGISTER_TYPES:
                kind, operands[index] = "element", re.sub(r"%b\d+", operand, operands[index])
            else:
                operands[index] = operand
            yield create_case(form, modifiers, operands, f"{kind} {index + 1}:{operand}")
