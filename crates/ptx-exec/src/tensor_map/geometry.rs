//! Computes which bytes a tensor copy moves. The rules were fitted to an H100.

use cutape_ptx::tensor_map::{MAX_RANK, MapKind, TensorMap};

/// The unit of swizzling, and of clipping in a store.
pub const CHUNK_SIZE: u32 = 16;
/// The swizzle pattern changes with each line of shared memory.
pub const LINE_SIZE: u32 = 128;

type Position = [i64; MAX_RANK];

/// The operands of a copy that select its box.
#[derive(Clone, Copy, Debug)]
pub struct BoxRequest {
    pub coordinates: [i32; MAX_RANK],
    /// The filter offset of an im2col load in each spatial dimension.
    pub offsets: [u16; MAX_RANK - 2],
    /// The address of the box in shared memory, a multiple of [`LINE_SIZE`].
    pub shared_address: u32,
    pub is_store: bool,
}

/// Bytes that are contiguous in both global and shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// `None` for bytes outside the tensor.
    pub global_address: Option<u64>,
    /// The distance from `BoxRequest::shared_address`.
    pub shared_offset: u32,
    pub len: u32,
}

/// A *row* is the part of a box that is contiguous in the tensor: the innermost dimension or, in an interleaved
/// tensor, one group of channels.
pub struct BoxLayout<'a> {
    map: &'a TensorMap,
    /// The stride in bytes of the first dimension.
    unit_size: u32,
    row_size: u32,
    /// The distance between rows in shared memory.
    row_pitch: u32,
    /// The number of rows in each dimension of a tiled box.
    row_counts: [u32; MAX_RANK],
}

impl<'a> BoxLayout<'a> {
    pub fn new(map: &'a TensorMap) -> Self {
        let element_size = map.element_type.get_bit_count() / 8;
        let mut row_counts = std::array::from_fn(|index| match index < map.rank {
            true => map.box_dimensions[index].div_ceil(map.element_strides[index]),
            false => 1,
        });
        let Some(group_size) = map.interleave.get_group_size() else {
            let row_size = element_size * map.box_dimensions[0];
            row_counts[0] = 1;
            let row_pitch = map.swizzle.get_span().unwrap_or(row_size);
            return Self { map, unit_size: element_size, row_size, row_pitch, row_counts };
        };
        // The second last dimension selects the group of channels, and a copy covers only one.
        row_counts[map.rank.saturating_sub(2)] = 1;
        Self { map, unit_size: group_size, row_size: group_size, row_pitch: group_size, row_counts }
    }

    pub fn get_row_size(&self) -> u32 {
        self.row_size
    }

    fn get_row_count(&self) -> u64 {
        match self.map.kind {
            MapKind::Tiled => self
                .row_counts
                .into_iter()
                .fold(1, |product, count| u64::saturating_mul(product, count.into())),
            _ => self.map.box_dimensions[1].into(),
        }
    }

    /// Returns the bytes of shared memory that the box spans, including the padding of swizzled rows.
    pub fn get_shared_size(&self) -> u64 {
        self.get_row_count().saturating_mul(self.row_pitch.into())
    }

    /// Returns the indices of the spatial dimensions of an im2col map: W, then H and D if it has them.
    pub fn get_spatial_indices(&self) -> std::ops::Range<usize> {
        let first = usize::from(self.map.interleave.get_group_size().is_none());
        first..first + self.map.rank.saturating_sub(2)
    }

    /// Returns the coordinates that the base pixel of an im2col copy can have in its spatial dimension `number`.
    pub fn get_pixel_range(&self, number: usize) -> std::ops::Range<i64> {
        let size = self.map.dimensions[self.get_spatial_indices().start + number] as i64;
        self.map.lower_corner[number].into()..size + i64::from(self.map.upper_corner[number])
    }

    fn locate_tiled_row(&self, origin: Position, mut row_index: u32) -> Position {
        std::array::from_fn(|index| {
            let step_count = row_index % self.row_counts[index];
            row_index /= self.row_counts[index];
            origin[index] + i64::from(step_count * self.map.element_strides[index])
        })
    }

    /// Moves `pixel` to the next one in the bounding box, which may be in the next image.
    fn advance_pixel(&self, pixel: &mut Position) {
        for (number, index) in self.get_spatial_indices().enumerate() {
            let range = self.get_pixel_range(number);
            pixel[index] += i64::from(self.map.element_strides[index]);
            if pixel[index] < range.end {
                return;
            }
            pixel[index] = range.start;
        }
        pixel[self.map.rank - 1] += i64::from(self.map.element_strides[self.map.rank - 1]);
    }

    /// Lists the runs of the box in the order of its rows. The caller must have bounded [`Self::get_shared_size`].
    pub fn list_runs(&self, request: &BoxRequest) -> Vec<Run> {
        let (mut base, mut runs) = (request.coordinates.map(i64::from), Vec::new());
        for row_index in 0..self.get_row_count() as u32 {
            let mut position = base;
            if self.map.kind == MapKind::Tiled {
                position = self.locate_tiled_row(base, row_index);
            } else {
                self.get_spatial_indices()
                    .zip(request.offsets)
                    .for_each(|(index, offset)| position[index] += i64::from(offset));
                self.advance_pixel(&mut base);
            }
            for run in self.split_row(position, row_index * self.row_pitch, request.is_store) {
                self.push_swizzled(run, request.shared_address, &mut runs);
            }
        }
        runs
    }

    /// Splits the row that starts at `position` into its parts before, inside and after the tensor.
    fn split_row(&self, position: Position, shared_offset: u32, is_store: bool) -> [Run; 3] {
        let map = self.map;
        let start = position[0] * i64::from(self.unit_size);
        let mut address = map.address;
        let mut tensor_row_size = map.dimensions[0] * u64::from(self.unit_size);
        if is_store {
            tensor_row_size = tensor_row_size.next_multiple_of(CHUNK_SIZE.into());
        }
        for ((coordinate, size), stride) in
            position[1..map.rank].iter().zip(&map.dimensions[1..]).zip(map.strides)
        {
            address = address.wrapping_add(stride.wrapping_mul(*coordinate as u64));
            if *coordinate as u64 >= *size {
                tensor_row_size = 0;
            }
        }
        let [first, end] =
            [0, tensor_row_size as i64].map(|bound| (bound - start).clamp(0, self.row_size.into()) as u32);
        let address = address.wrapping_add_signed(start + i64::from(first));
        [(None, 0..first), (Some(address), first..end), (None, end..self.row_size)].map(
            |(global_address, bytes)| Run {
                global_address,
                shared_offset: shared_offset + bytes.start,
                len: bytes.end - bytes.start,
            },
        )
    }

    /// The swizzle XORs the index of a chunk in its line with the index of that line in shared memory.
    fn push_swizzled(&self, mut run: Run, shared_address: u32, runs: &mut Vec<Run>) {
        let Some(span) = self.map.swizzle.get_span() else {
            return runs.extend((run.len > 0).then_some(run));
        };
        while run.len > 0 {
            let len = run.len.min(CHUNK_SIZE - run.shared_offset % CHUNK_SIZE);
            let line_index = shared_address.wrapping_add(run.shared_offset) / LINE_SIZE;
            let shared_offset = run.shared_offset ^ (line_index % (span / CHUNK_SIZE) * CHUNK_SIZE);
            runs.push(Run { shared_offset, len, ..run });
            run = Run {
                global_address: run.global_address.map(|address| address.wrapping_add(len.into())),
                shared_offset: run.shared_offset + len,
                len: run.len - len,
            };
        }
    }
}
