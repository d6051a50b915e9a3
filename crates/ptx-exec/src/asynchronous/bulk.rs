//! Issues bulk copies, bulk reductions and remote stores, and writes those whose destination is shared memory.

use std::ops::Range;

use cutape_ptx::syntax::Space;
use smallvec::SmallVec;

use super::mbarrier::{MBARRIER_SIZE, PendingSignal};
use super::reject;
use super::stores::StorePart;
use crate::FaultKind;
use crate::instrumentation::AccessKind;
use crate::instrumentation::checks::Accessor;
use crate::interpreter::atomic::build_update;
use crate::interpreter::{Interpreter, SetBits};
use crate::ir::Access;
use crate::ir::asynchronous::{BulkDirection, BulkReduction, ReductionType};
use crate::memory::{Addressing, BLOCK_ADDRESS_MASK, RANK_SHIFT, read_le};

/// The size and the addresses of a bulk copy are multiples of this size.
const BULK_ALIGNMENT: u32 = 16;

#[derive(Clone, Copy)]
pub enum GlobalBytes {
    Address(u64),
    /// A little-endian pattern that repeats from the first byte of the run. A store skips the run.
    Fill(u64),
}

#[derive(Clone, Copy)]
pub struct TransferRun {
    pub global: GlobalBytes,
    pub shared_offset: u32,
    pub len: u32,
}

#[derive(Clone, Copy)]
pub enum TransferDirection {
    /// Completes on an mbarrier, with the total length of the runs. `convert` applies to the bytes of each address.
    ToShared { mbarrier_address: u32, multicast_mask: Option<u16>, convert: Option<fn(&mut [u8])> },
    /// Completes in the bulk group of the issuing thread.
    ToGlobal { reduction: Option<BulkReduction> },
}

/// A copy between global and shared memory. The offsets of `runs` are relative to `shared_address`.
pub struct BulkTransfer {
    pub shared_address: u32,
    pub runs: Vec<TransferRun>,
    pub direction: TransferDirection,
}

enum WriteSource {
    Bytes(Vec<u8>),
    /// The bytes are read from these positions on completion.
    Shared(Range<u32>),
}

/// An incomplete write to the shared memory of one block.
pub struct SharedWrite {
    accessor: Accessor,
    destinations: SmallVec<Range<u32>, 1>,
    source: WriteSource,
    reduction: Option<BulkReduction>,
}

/// Returns a function that copies its second argument to its first, or applies `reduction` to their elements.
pub fn build_writer(reduction: Option<BulkReduction>, space: Space) -> impl Fn(&mut [u8], &[u8]) {
    // An atomic addition flushes `f32` subnormals in global memory, and not in shared memory.
    let space = if reduction.is_some_and(|reduction| reduction.ty == ReductionType::F32) {
        Space::Shared
    } else {
        space
    };
    let update =
        reduction.map(|reduction| (build_update(reduction.to_atomic_update()), reduction.ty.get_size()));
    move |destination, source| {
        let Some((update, size)) = &update else { return destination.copy_from_slice(source) };
        for (element, operand) in destination.chunks_exact_mut(*size).zip(source.chunks_exact(*size)) {
            let result = update([read_le(element), read_le(operand), 0], space);
            element.copy_from_slice(&result.to_le_bytes()[..*size]);
        }
    }
}

fn validate_alignment(space: Space, address: u64, size: u32, write: bool) -> Result<(), FaultKind> {
    match address.is_multiple_of(BULK_ALIGNMENT.into()) {
        true => Ok(()),
        false => Err(FaultKind::Misaligned { space, address, size, write }),
    }
}

impl Interpreter<'_> {
    pub(super) fn issue_bulk_copy(
        &mut self,
        destination: Access,
        source: Access,
        direction: BulkDirection,
        thread: usize,
    ) -> Result<(), FaultKind> {
        let is_store = matches!(direction, BulkDirection::SharedToGlobal { .. });
        let size = self.read_word(if is_store { 4 } else { 6 }, thread);
        if !size.is_multiple_of(BULK_ALIGNMENT) {
            return reject(format!("the size {size} of a bulk copy is not a multiple of {BULK_ALIGNMENT}"));
        }
        let mut resolve_operand = |access: Access, pair_index, write| {
            let (space, address) = match access.addressing {
                Addressing::Global => (Space::Global, self.read_address(access, pair_index, thread)),
                _ => (Space::Shared, self.read_shared_address(access, pair_index, thread)?.into()),
            };
            validate_alignment(space, address, size, write)?;
            if space == Space::Shared {
                self.block.memory.shared.layout.locate(access.addressing, address as u32, size, write)?;
            }
            Ok(address)
        };
        let (to, from) = (resolve_operand(destination, 0, true)?, resolve_operand(source, 1, false)?);
        let (global_address, shared_address, direction) = match direction {
            BulkDirection::SharedToGlobal { reduction } => {
                (to, from, TransferDirection::ToGlobal { reduction })
            }
            BulkDirection::GlobalToShared { mbarrier, is_multicast } => {
                let mbarrier_address = self.read_shared_address(mbarrier, 2, thread)?;
                let multicast_mask = is_multicast.then(|| self.read_word(7, thread) as u16);
                (from, to, TransferDirection::ToShared { mbarrier_address, multicast_mask, convert: None })
            }
            BulkDirection::SharedToShared { mbarrier, reduction } => {
                self.require_cluster_launch("a bulk copy from shared to shared memory")?;
                let layout = self.block.memory.shared.layout;
                let to = layout.resolve_position(destination.addressing, to as u32, size, 1, true)?;
                let from = layout.resolve_position(source.addressing, from as u32, size, 1, false)?;
                let mbarrier = self.resolve_shared_operand(mbarrier, 2, thread, true)?;
                return self.issue_shared_write(
                    thread,
                    std::iter::once(to..to + size).collect(),
                    WriteSource::Shared(from..from + size),
                    reduction,
                    mbarrier,
                );
            }
        };
        let runs =
            vec![TransferRun { global: GlobalBytes::Address(global_address), shared_offset: 0, len: size }];
        self.issue_bulk_transfer(
            thread,
            BulkTransfer { shared_address: shared_address as u32, runs, direction },
        )
    }

    pub(super) fn validate_prefetch(&mut self, source: Access, thread: usize) -> Result<(), FaultKind> {
        validate_alignment(
            Space::Global,
            self.read_address(source, 0, thread),
            self.read_word(2, thread),
            false,
        )
    }

    fn require_cluster_launch(&self, operation: &str) -> Result<(), FaultKind> {
        match self.launch.cluster {
            Some(_) => Ok(()),
            None => reject(format!("{operation} needs a launch with cluster dimensions")),
        }
    }

    pub(super) fn issue_remote_store(
        &mut self,
        destination: Access,
        mbarrier: Access,
        reduction: Option<BulkReduction>,
        thread: usize,
    ) -> Result<(), FaultKind> {
        self.require_cluster_launch("an asynchronous store")?;
        let to = self.resolve_shared_operand(destination, 0, thread, true)?;
        let mbarrier = self.resolve_shared_operand(mbarrier, 1, thread, true)?;
        let data = (0..destination.size as usize / 4)
            .flat_map(|index| self.read_word(4 + index, thread).to_le_bytes())
            .collect();
        self.issue_shared_write(
            thread,
            std::iter::once(to..to + destination.size).collect(),
            WriteSource::Bytes(data),
            reduction,
            mbarrier,
        )
    }

    /// Issues `transfer` for `thread`, as an operation of the current op.
    pub fn issue_bulk_transfer(
        &mut self,
        thread: usize,
        BulkTransfer { shared_address, runs, direction }: BulkTransfer,
    ) -> Result<(), FaultKind> {
        let (mbarrier_address, multicast_mask, convert) = match direction {
            TransferDirection::ToShared { mbarrier_address, multicast_mask, convert } => {
                (mbarrier_address, multicast_mask, convert)
            }
            TransferDirection::ToGlobal { reduction } => {
                let mut parts = Vec::with_capacity(runs.len());
                for run in runs.iter().filter(|run| run.len > 0) {
                    if let GlobalBytes::Address(address) = run.global {
                        parts.push(StorePart {
                            address,
                            positions: self.resolve_run(Addressing::Shared, shared_address, run, false)?,
                        });
                    }
                }
                return self.issue_bulk_store(thread, parts, reduction);
            }
        };
        let Some(mask) = multicast_mask else {
            return self.issue_bulk_load(thread, [shared_address, mbarrier_address], &runs, convert);
        };
        SetBits(mask.into()).try_for_each(|rank| {
            let addresses = [shared_address, mbarrier_address]
                .map(|address| address & BLOCK_ADDRESS_MASK | (rank as u32) << RANK_SHIFT);
            self.issue_bulk_load(thread, addresses, &runs, convert)
        })
    }

    /// Validates the shared bytes of `run`, and returns their positions.
    fn resolve_run(
        &self,
        addressing: Addressing,
        shared_address: u32,
        run: &TransferRun,
        write: bool,
    ) -> Result<Range<u32>, FaultKind> {
        let address = shared_address.wrapping_add(run.shared_offset);
        let start =
            self.block.memory.shared.layout.resolve_position(addressing, address, run.len, 1, write)?;
        Ok(start..start + run.len)
    }

    fn issue_bulk_load(
        &mut self,
        thread: usize,
        [shared_address, mbarrier_address]: [u32; 2],
        runs: &[TransferRun],
        convert: Option<fn(&mut [u8])>,
    ) -> Result<(), FaultKind> {
        let layout = self.block.memory.shared.layout;
        let mbarrier = layout.resolve_position(
            Addressing::SharedCluster,
            mbarrier_address,
            MBARRIER_SIZE,
            MBARRIER_SIZE,
            true,
        )?;
        let (mut data, mut destinations) = (Vec::new(), SmallVec::with_capacity(runs.len()));
        for run in runs {
            destinations.push(self.resolve_run(Addressing::SharedCluster, shared_address, run, true)?);
            let start = data.len();
            data.resize(start + run.len as usize, 0);
            let bytes = &mut data[start..];
            match run.global {
                GlobalBytes::Address(address) => {
                    self.read_global(address, bytes)?;
                    convert.inspect(|convert| convert(bytes));
                }
                GlobalBytes::Fill(pattern) => bytes
                    .iter_mut()
                    .zip(pattern.to_le_bytes().iter().cycle())
                    .for_each(|(byte, value)| *byte = *value),
            }
        }
        let checked_destinations =
            if self.is_checking_shared() { destinations.clone() } else { SmallVec::new() };
        self.issue_shared_write(thread, destinations, WriteSource::Bytes(data), None, mbarrier)?;
        for (run, positions) in runs.iter().zip(checked_destinations) {
            if let GlobalBytes::Address(address) = run.global
                && run.len > 0
            {
                self.copy_unwritten_state(address, positions);
            }
        }
        Ok(())
    }

    fn issue_shared_write(
        &mut self,
        thread: usize,
        destinations: SmallVec<Range<u32>, 1>,
        source: WriteSource,
        reduction: Option<BulkReduction>,
        mbarrier: u32,
    ) -> Result<(), FaultKind> {
        let (layout, accessor) =
            (self.block.memory.shared.layout, self.block.checks.happens_before.get_accessor(thread, true));
        if let Some(positions) = destinations.iter().find(|positions| !positions.is_empty())
            && let [rank, mbarrier_rank] =
                [positions.start, mbarrier].map(|position| layout.get_rank(position))
            && rank != mbarrier_rank
        {
            return reject(format!(
                "the destination is in the block of rank {rank}, and its mbarrier is in the block of rank {mbarrier_rank}"
            ));
        }
        if self.is_checking_shared() {
            let current_source;
            let mut data = match &source {
                WriteSource::Bytes(data) => &data[..],
                WriteSource::Shared(positions) => {
                    self.record_shared_range(accessor, AccessKind::Read, positions.clone(), &[]);
                    self.check_copy_source(
                        thread,
                        std::iter::once(positions.clone()).filter(|positions| !positions.is_empty()),
                    );
                    current_source =
                        self.block.memory.shared.get_bytes(positions.start, positions.len() as u32).to_vec();
                    &current_source
                }
            };
            let access_kind = if reduction.is_some() { AccessKind::Update } else { AccessKind::Write };
            for positions in &destinations {
                self.record_shared_range(accessor, access_kind, positions.clone(), data);
                data = &data[positions.len()..];
            }
        }
        self.defer_signal(
            mbarrier,
            thread,
            PendingSignal::Write(SharedWrite { accessor, destinations, source, reduction }),
        )
    }

    /// Writes the destination of `write`, and returns its size in bytes.
    pub(super) fn complete_shared_write(
        &mut self,
        SharedWrite { accessor, destinations, source, reduction }: SharedWrite,
    ) -> u32 {
        let data = match source {
            WriteSource::Bytes(data) => data,
            WriteSource::Shared(positions) => {
                self.complete_shared_range(positions.clone(), accessor, accessor.into_signaled());
                self.block.memory.shared.get_bytes(positions.start, positions.len() as u32).to_vec()
            }
        };
        let (write, mut remaining) = (build_writer(reduction, Space::Shared), &data[..]);
        for positions in destinations {
            let source;
            (source, remaining) = remaining.split_at(positions.len());
            write(self.block.memory.shared.get_bytes(positions.start, positions.len() as u32), source);
            self.complete_shared_range(positions, accessor, accessor.into_signaled());
        }
        data.len() as u32
    }
}
