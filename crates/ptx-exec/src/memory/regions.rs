//! An address space that consists of a few borrowed slices.

use std::ops::Range;

use super::{AddressSpace, Mapping, Shadow, SharedAddressSpace};
use crate::{Bytes, Region};

/// [`Mapping::allocation`] is the index of the region.
pub struct RegionList<'a, 'r> {
    regions: &'a mut [Region<'r>],
    shadows: Vec<Shadow>,
}

impl<'a, 'r> RegionList<'a, 'r> {
    /// `unwritten` has the device addresses that nothing has written.
    pub fn new(regions: &'a mut [Region<'r>], unwritten: &[Range<u64>]) -> Self {
        let create_shadow = |Region { base, bytes }: &Region<'_>| {
            let (mut shadow, len) = (Shadow::default(), bytes.as_slice().len() as u64);
            for range in unwritten {
                shadow.mark_unwritten(
                    range.start.saturating_sub(*base)..len.min(range.end.saturating_sub(*base)),
                );
            }
            shadow
        };
        Self { shadows: regions.iter().map(create_shadow).collect(), regions }
    }

    fn get_bytes(&self, mapping: &Mapping) -> &[u8] {
        self.regions[mapping.allocation as usize].bytes.as_slice()
    }
}

impl AddressSpace for RegionList<'_, '_> {
    fn find_mapping(&mut self, address: u64) -> Option<Mapping> {
        SharedAddressSpace::find_mapping(&&*self, address)
    }

    fn open_bytes(&mut self, mapping: &Mapping, _: Range<usize>) -> Option<(usize, Bytes<'_>)> {
        Some(match &mut self.regions[mapping.allocation as usize].bytes {
            Bytes::ReadOnly(bytes) => (0, Bytes::ReadOnly(bytes)),
            Bytes::Writable(bytes) => (0, Bytes::Writable(bytes)),
        })
    }

    fn get_shadow_mut(&mut self, mapping: &Mapping) -> Option<&mut Shadow> {
        self.shadows.get_mut(mapping.allocation as usize)
    }

    fn share(&self) -> Box<dyn SharedAddressSpace + '_> {
        Box::new(self)
    }
}

impl SharedAddressSpace for &RegionList<'_, '_> {
    fn find_mapping(&self, address: u64) -> Option<Mapping> {
        let mappings =
            self.regions.iter().zip(&self.shadows).zip(0..).map(|((region, shadow), allocation)| Mapping {
                base: region.base,
                len: region.bytes.as_slice().len() as u64,
                is_writable: matches!(region.bytes, Bytes::Writable(_)),
                may_have_unwritten: !shadow.is_all_written(),
                allocation,
                ..Mapping::default()
            });
        { mappings }.find(|mapping| mapping.contains(address))
    }

    fn get_resident_bytes(&self, mapping: &Mapping, _: Range<usize>) -> Option<(usize, &[u8])> {
        Some((0, self.get_bytes(mapping)))
    }

    fn read_bytes(&self, mapping: &Mapping, offset: usize, output: &mut [u8]) {
        output.copy_from_slice(&self.get_bytes(mapping)[offset..][..output.len()]);
    }

    fn get_shadow(&self, mapping: &Mapping) -> Option<&Shadow> {
        self.shadows.get(mapping.allocation as usize)
    }
}
