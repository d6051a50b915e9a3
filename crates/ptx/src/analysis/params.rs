//! The layout of a kernel's parameters, which of their bytes are read, and the graph node of each word.

use std::ops::Range;

use super::graph::{Graph, Node, NodeUses, Regions};
use crate::behavior::ParamWord;
use crate::error::{ImageError, Result};
use crate::metadata::Param;
use crate::syntax::Function;

/// This limit is twice the size that any driver accepts.
const MAX_PARAM_BLOCK_SIZE: u64 = 64 << 10;

/// Returns the offset of the parameters in their constant bank. The assembler aligns each parameter relative
/// to the bank, so the offset of a parameter with an alignment above 16 bytes depends on `capability`.
fn get_bank_offset(capability: u32) -> u64 {
    match capability {
        ..70 => 0x140,
        70..90 => 0x160,
        90..100 => 0x210,
        _ => 0x380,
    }
}

pub(super) struct Params {
    slots: Vec<ParamSlot>,
    /// For each byte of the parameter block, the node of its word, or `None` for padding between parameters.
    words: Vec<Option<Node>>,
    /// For each byte of the parameter block, whether the kernel may load it.
    is_read: Vec<bool>,
}

struct ParamSlot {
    bytes: Range<usize>,
    is_address_taken: bool,
}

impl Params {
    /// Computes the layout of the parameters of `kernel`, which are the first elements of `kernel.locals`.
    pub fn new(kernel: &Function, capability: u32, graph: &mut Graph) -> Result<Self> {
        let base = get_bank_offset(capability);
        let (mut slots, mut words) = (Vec::new(), Vec::new());
        for param in &kernel.locals[..kernel.params.len()] {
            let offset = (base + words.len() as u64).next_multiple_of(param.align) - base;
            if offset + param.size > MAX_PARAM_BLOCK_SIZE {
                return Err(ImageError::syntax(param.line, "the kernel's parameters take more than 64 KiB"));
            }
            let bytes = offset as usize..(offset + param.size) as usize;
            words.resize(bytes.start, None);
            while words.len() < bytes.end {
                words.resize(bytes.end.min(words.len() + 8), Some(graph.add_node(Regions::GLOBAL)));
            }
            slots.push(ParamSlot { bytes, is_address_taken: false });
        }
        Ok(Self { slots, is_read: vec![false; words.len()], words })
    }

    pub fn param_count(&self) -> usize {
        self.slots.len()
    }

    /// Records a load of `len` bytes at `offset` from parameter `index`. The bytes may belong to an adjacent
    /// parameter.
    pub fn add_load(&mut self, index: usize, offset: i64, len: usize, destination: Node, graph: &mut Graph) {
        let start = offset.saturating_add(self.slots[index].bytes.start as i64);
        let clamp_offset = |offset: i64| offset.clamp(0, self.words.len() as i64) as usize;
        let bytes = clamp_offset(start)..clamp_offset(start.saturating_add(len as i64));
        self.is_read[bytes.clone()].fill(true);
        for word in self.words[bytes].chunk_by(PartialEq::eq).filter_map(|run| run[0]) {
            graph.add_edge(word, destination);
        }
    }

    /// Records that the address of parameter `index` is taken, so that any of its bytes may be loaded
    /// indirectly.
    pub fn mark_address_taken(&mut self, index: usize, graph: &mut Graph) {
        if !std::mem::replace(&mut self.slots[index].is_address_taken, true) {
            self.add_load(index, 0, self.slots[index].bytes.len(), Node::PARAM, graph);
        }
    }

    /// Returns the words that may be stored or be the base address of a global access.
    pub fn list_address_words(&self, uses: &NodeUses) -> Vec<ParamWord> {
        let mut address_words = Vec::new();
        for (param_index, slot) in self.slots.iter().enumerate() {
            for (word_index, node) in self.words[slot.bytes.clone()].iter().step_by(8).flatten().enumerate() {
                if uses.is_base_address(*node) || uses.get_use(*node).is_stored {
                    address_words.push(ParamWord { param_index, word_index });
                }
            }
        }
        address_words
    }

    pub fn finish(self, uses: &NodeUses) -> Vec<Param> {
        let build_param = |ParamSlot { bytes, .. }: &ParamSlot| {
            let mut read_ranges = Vec::new();
            let mut size = 0;
            for run in self.is_read[bytes.clone()].chunk_by(PartialEq::eq) {
                let start = size;
                size += run.len() as u32;
                read_ranges.extend(run[0].then_some(start..size));
            }
            let words = self.words[bytes.clone()].iter().step_by(8).flatten().map(|word| uses.get_use(*word));
            Param { offset: bytes.start as u32, size, read_ranges, word_uses: words.collect() }
        };
        self.slots.iter().map(build_param).collect()
    }
}
