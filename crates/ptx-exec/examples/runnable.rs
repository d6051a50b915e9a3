//! Checks that instruction forms run: `cargo run --example runnable -- FORMS.tsv DIRECTIVES.tsv`
//!
//! The second column of each file has an instruction form such as `mad.lo.s32`, or a directive. A form gets
//! operands of matching types and runs in one warp. A directive must appear in a module that runs.

use std::error::Error;

use cutape_ptx::Image;
use cutape_ptx_exec::{Bytes, Launch, Region};

const BUFFER_ADDRESS: u64 = 0x1000_0000_0000;
/// A module with each directive that compilers commonly emit, and the placeholder `INSTRUCTION`.
const MODULE: &str = include_str!("runnable.ptx");

/// Returns the name of a register of `MODULE` that has the width of `ty`.
fn select_register(ty: &str) -> &'static str {
    match ty {
        "pred" => "p",
        _ if ty.ends_with("64") => "d",
        _ if ty.ends_with("32") || ty.ends_with("16x2") => "r",
        _ => "h",
    }
}

fn build_instruction(form: &str) -> String {
    let words: Vec<_> = form.split('.').collect();
    let has_word = |word| words.contains(&word);
    let [first, last] =
        [words.len().saturating_sub(2), words.len() - 1].map(|index| select_register(words[index]));
    let lanes = if has_word("v4") { 4 } else { 1 + usize::from(has_word("v2")) };
    let value = format!("{{{}}}", vec![last; lanes].join(", "));
    let variables = [("shared", "cells"), ("local", "frame"), ("const", "table"), ("param", "argument")];
    let variable =
        variables.into_iter().find(|(space, _)| has_word(space)).map_or("buffer", |(_, name)| name);
    let wider = if last == "h" { "r" } else { "d" };
    let operands = match words[0] {
        "ret" => String::new(),
        "bra" => "end".into(),
        "call" => "nothing".into(),
        "bar" => "0".into(),
        "ld" => format!("{value}, [{variable}]"),
        "st" => format!("[{variable}], {value}"),
        "atom" => format!("{last}, [{variable}], {last}"),
        "cvt" if words[words.len() - 2].ends_with("x2") && words.ends_with(&["f32"]) => {
            format!("{first}, r, r")
        }
        "cvt" => format!("{first}, {last}"),
        "setp" => format!("p, {last}, {last}"),
        "set" => format!("{first}, {last}, {last}"),
        "selp" => format!("{last}, {last}, {last}, p"),
        "shl" | "shr" => format!("{last}, {last}, r"),
        "bfi" => format!("{last}, {last}, {last}, r, r"),
        "clz" | "popc" => format!("r, {last}"),
        "shfl" => "r, r, 1, 31, -1".into(),
        "mul" if has_word("wide") => format!("{wider}, {last}, {last}"),
        "mad" if has_word("wide") => format!("{wider}, {last}, {last}, {wider}"),
        "mad" | "madc" | "fma" | "dp4a" | "prmt" => [last; 4].join(", "),
        "mov" | "cvta" | "not" | "neg" | "abs" | "rcp" | "sqrt" | "rsqrt" | "ex2" | "lg2" => {
            [last; 2].join(", ")
        }
        _ => [last; 3].join(", "),
    };
    format!("{form} {operands};")
}

fn run_instruction(instruction: &str) -> Result<(), Box<dyn Error>> {
    let image = Image::parse(MODULE.replace("INSTRUCTION", instruction).as_bytes().into(), 90)?;
    let (mut params, mut bytes) = ([0; 4096], [0; 64]);
    params[..8].copy_from_slice(&BUFFER_ADDRESS.to_le_bytes());
    let launch =
        Launch { block: [32, 1, 1], params: &params, variables: &[BUFFER_ADDRESS; 2], ..Launch::default() };
    let result = cutape_ptx_exec::Program::compile(&image, "k")?
        .run(&launch, &mut [Region { base: BUFFER_ADDRESS, bytes: Bytes::Writable(&mut bytes) }]);
    Ok(result.fault.map_or(Ok(()), Err)?)
}

/// Returns true if a line of `MODULE` contains all the words of `item`, in order.
fn has_directive(kind: &str, item: &str) -> bool {
    let has_item = |line: &str| {
        item.split([' ', '[']).try_fold(line, |rest, word| Some(rest.split_once(word)?.1)).is_some()
    };
    MODULE.lines().any(|line| has_item(line) && (kind != "entry param" || line.contains(".param")))
}

fn main() -> Result<(), Box<dyn Error>> {
    let [forms, directives] =
        [1, 2].map(|index| std::env::args().nth(index).ok_or("usage: runnable FORMS.tsv DIRECTIVES.tsv"));
    let mut failure_count = 0;
    for (path, are_forms) in [(forms?, true), (directives?, false)] {
        let (text, mut pass_count) = (std::fs::read_to_string(&path)?, 0);
        for row in text.lines().skip(1) {
            let [kind, item, ..] = row.split('\t').collect::<Vec<_>>()[..] else { continue };
            let result = match are_forms {
                true => run_instruction(&build_instruction(item)),
                false if has_directive(kind, item) => run_instruction(""),
                false => Err("the directive is missing from runnable.ptx".into()),
            };
            result
                .inspect_err(|error| println!("{item}: {error}"))
                .map_or_else(|_| failure_count += 1, |()| pass_count += 1);
        }
        println!("{path}: {pass_count} of {} run", text.lines().count() - 1);
    }
    if failure_count == 0 {
        Ok(())
    } else {
        Err(format!("{failure_count} forms or directives do not run").into())
    }
}
