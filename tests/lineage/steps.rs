//! The steps that random programs are made of.

use std::fmt;

use proptest::prelude::*;

use super::script::{MANAGED, PINNED, Script};

/// The type of an operand of a step, which determines its range of values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// A device buffer, the pinned one or the managed one.
    Buffer,
    DeviceBuffer,
    /// The pinned buffer or the managed one.
    HostVisible,
    /// A buffer that holds a pointer to another buffer.
    Table,
    Number,
    /// A number of words, or of threads.
    Count,
    /// The number of words to skip at one end of a buffer.
    Margin,
    Flag,
    /// A flag that is set in every recorded program, so that only a mutation clears it.
    SetFlag,
    /// A non-empty subset of two buffers, as a bit mask.
    Subset,
}

use Operand::*;

impl Operand {
    fn get_value(self, choice: u64) -> u64 {
        match self {
            Buffer => choice % 6,
            DeviceBuffer => choice % 4,
            HostVisible => 4 + choice % 2,
            Table => 6 + choice % 2,
            Number => choice % 10,
            Count => 1 + choice % 16,
            Margin => (choice % 12).saturating_sub(4),
            Flag => choice % 2,
            SetFlag => 1 - choice % 2,
            Subset => 1 + choice % 3,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Action {
    /// One command of the kind's name, which enqueues work on the buffers among its operands.
    Enqueue,
    /// One command of the kind's name, which waits for the stream.
    Wait,
    /// One command of the kind's name, which copies to pageable memory.
    ReadBack,
    /// Adds any commands, given the values of the operands.
    Expand(fn(&mut Script, [u64; 4])),
}

use Action::*;

#[derive(Clone, Copy)]
pub struct Kind {
    pub name: &'static str,
    operands: &'static [Operand],
    action: Action,
}

impl Kind {
    pub const fn new(name: &'static str, operands: &'static [Operand], action: Action) -> Self {
        Self { name, operands, action }
    }
}

impl fmt::Debug for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

const LOAD: Kind = Kind::new("load", &[Number], Enqueue);
const SEED: Kind = Kind::new("seed", &[Number], Enqueue);
const UPLOAD: Kind = Kind::new("upload", &[Buffer, Number, Margin], Enqueue);
const UPLOAD_POINTER: Kind = Kind::new("upload_pointer", &[Table, Buffer], Enqueue);
const DOWNLOAD: Kind = Kind::new("download", &[Buffer], ReadBack);

/// Copies, kernels, library calls and explicit waits.
pub const BASIC_KINDS: &[Kind] = &[
    UPLOAD,
    Kind::new("fill", &[Buffer, Number, Margin, Margin], Enqueue),
    Kind::new("copy", &[Buffer, Buffer, Count, Count], Enqueue),
    Kind::new("mix", &[Buffer, Buffer, Number, Count], Enqueue),
    Kind::new("mix", &[DeviceBuffer, Buffer, Number, Count], Enqueue),
    UPLOAD_POINTER,
    Kind::new("keep", &[Table, Buffer], Enqueue),
    Kind::new("peek", &[Buffer, Table], Enqueue),
    Kind::new("poke", &[Table, Number], Enqueue),
    Kind::new("print_pointee", &[Table], ReadBack),
    Kind::new("variable", &[Flag, Number], Enqueue),
    Kind::new("globals", &[Buffer], Enqueue),
    Kind::new("bump", &[], Enqueue),
    SEED,
    Kind::new("random", &[Buffer, Margin], Enqueue),
    Kind::new("matmul", &[DeviceBuffer, HostVisible, Buffer], Expand(multiply_matrices)),
    Kind::new("host_write", &[HostVisible, Number], Wait),
    Kind::new("host_read", &[HostVisible], Wait),
    Kind::new("host_function", &[Number], Expand(|script, [seed, ..]| script.enqueue_host_function(&[seed]))),
    DOWNLOAD,
    Kind::new("record_event", &[], Expand(|script, _| script.record_event())),
    Kind::new("wait_for_event", &[], Expand(|script, _| script.wait_for_event())),
    Kind::new("sync", &[], Wait),
];

fn multiply_matrices(script: &mut Script, [result, input, bias, _]: [u64; 4]) {
    // A bias that is also the result would be a race on a real GPU.
    let buffers = [result, input, bias + u64::from(bias == result)];
    script.enqueue("matmul", &buffers, &buffers);
}

#[derive(Clone)]
pub struct Step {
    pub kind: Kind,
    /// One for each operand, from which [`Operand::get_value`] computes its value.
    pub choices: Vec<u64>,
}

impl Step {
    pub fn new(kind: Kind, choices: &[u64]) -> Self {
        Self { kind, choices: choices.to_vec() }
    }

    fn get_values(&self) -> Vec<u64> {
        self.kind
            .operands
            .iter()
            .zip(&self.choices)
            .map(|(operand, choice)| operand.get_value(*choice))
            .collect()
    }

    pub fn append_to(&self, script: &mut Script) {
        let values = self.get_values();
        match self.kind.action {
            Enqueue => {
                let buffers =
                    self.kind.operands.iter().zip(&values).flat_map(|(operand, value)| match operand {
                        Buffer | HostVisible => vec![*value],
                        Table => vec![PINNED, MANAGED],
                        _ => Vec::new(),
                    });
                script.enqueue(self.kind.name, &values, &buffers.collect::<Vec<_>>());
            }
            Wait => script.wait(self.kind.name, &values),
            ReadBack => script.read_back(self.kind.name, &values),
            Expand(expand) => expand(script, std::array::from_fn(|index| *values.get(index).unwrap_or(&0))),
        }
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{:?}", self.kind.name, self.get_values())
    }
}

pub fn generate_step(kinds: Vec<Kind>) -> impl Strategy<Value = Step> + Clone {
    (prop::sample::select(kinds), any::<[u8; 4]>()).prop_map(|(kind, choices)| {
        let choices = kind.operands.iter().zip(choices);
        Step {
            kind,
            choices: choices
                .map(|(operand, choice)| if *operand == SetFlag { 0 } else { choice.into() })
                .collect(),
        }
    })
}

/// Loads the module, and initializes every buffer and table.
pub fn list_setup_steps() -> Vec<Step> {
    let mut steps = vec![Step::new(LOAD, &[3]), Step::new(SEED, &[1])];
    steps.extend((0..6).map(|slot| Step::new(UPLOAD, &[slot, slot])));
    steps.extend((0..2).map(|table| Step::new(UPLOAD_POINTER, &[table, table])));
    steps
}

/// Downloads every buffer.
pub fn list_final_steps() -> Vec<Step> {
    (0..6).map(|slot| Step::new(DOWNLOAD, &[slot])).collect()
}
