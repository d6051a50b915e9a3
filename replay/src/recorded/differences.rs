//! Lists the differences between a call that was never recorded and the most similar recorded call.

use cutape_api::EscapedText;
use cutape_tracker::{BufferDescription, KeyDescription, Origin, Segment};

use super::{indexer::RecordedCall, stale_data::differs_only_in_stale_bytes};
use crate::error::Miss;

const MAX_LISTED_DIFFERENCES: usize = 6;

/// `name` is the kernel or function that `live` and all `candidates` call.
pub fn compare_with_nearest(name: &str, live: &KeyDescription, candidates: &[RecordedCall]) -> Miss {
    let comparisons = candidates.iter().map(|call| (call, list_differences(live, &call.description)));
    let nearest = comparisons.min_by_key(|(RecordedCall { description, .. }, differences)| {
        let distance = description.site.number.abs_diff(live.site.number);
        (!differs_only_in_stale_bytes(live, description), differences.len(), distance)
    });
    let Some((RecordedCall { file, description }, mut differences)) = nearest else {
        return Miss::NoSuchCall(name.into());
    };
    if differences.len() > MAX_LISTED_DIFFERENCES {
        let omitted_count = differences.drain(MAX_LISTED_DIFFERENCES..).count();
        differences.push(format!("and {omitted_count} more"));
    }
    Miss::DifferentInputs {
        name: name.into(),
        location: format!("{}:{}", EscapedText(&file.to_string_lossy()), description.site.number),
        differences,
        is_stale_data: differs_only_in_stale_bytes(live, description),
    }
}

fn get_size(buffer: &BufferDescription) -> u64 {
    buffer.segments.iter().map(|segment| segment.len).sum()
}

fn list_differences(live: &KeyDescription, recorded: &KeyDescription) -> Vec<String> {
    let mut differences = Vec::new();
    for input in &live.inputs {
        match recorded.inputs.iter().find(|other| other.label == input.label) {
            Some(other) if other.hash == input.hash => {}
            other => {
                let recorded_text = other.map_or("not set", |other| &other.text);
                differences.push(format!("{} was {recorded_text}; here it is {}", input.label, input.text));
            }
        }
    }
    let removed =
        recorded.inputs.iter().filter(|other| live.inputs.iter().all(|input| input.label != other.label));
    differences
        .extend(removed.map(|input| format!("{} was {}; here it is not set", input.label, input.text)));
    let pairs =
        live.buffers.iter().zip(&recorded.buffers).filter(|(live, recorded)| live.label == recorded.label);
    differences.extend(pairs.filter_map(|(live, recorded)| describe_buffer_difference(live, recorded)));
    differences
}

fn describe_buffer_difference(live: &BufferDescription, recorded: &BufferDescription) -> Option<String> {
    let label = &live.label;
    let [live_size, recorded_size] = [live, recorded].map(get_size);
    if live_size != recorded_size {
        return Some(format!("{label} had {recorded_size} bytes; here it has {live_size}"));
    }
    if live.version == recorded.version {
        return (live.links != recorded.links)
            .then(|| format!("{label} held pointers to other memory, or to freed memory"));
    }
    let mut pairs = Segment::iter_with_offsets(&live.segments).zip(&recorded.segments);
    let ((start, live), recorded) =
        pairs.find(|((_, live), recorded)| live.get_identity() != recorded.get_identity())?;
    let live_text = describe_segment(live, start, "call");
    let recorded_text = describe_segment(recorded, start, "line");
    let detail = describe_byte_difference(live, recorded, start).unwrap_or_default();
    Some(format!("{label} held {recorded_text}; here it holds {live_text}{detail}"))
}

/// Describes the origin of `segment`, which is at offset `start` of its buffer. `number_label` precedes call numbers.
fn describe_segment(segment: &Segment, start: u64, number_label: &str) -> String {
    let site = segment.source.created_by;
    let writer =
        site.map_or_default(|site| format!("{} ({number_label} {})", site.function.name, site.number));
    let contents = match &segment.source.origin {
        Origin::Unwritten => "uninitialised data".into(),
        Origin::Fill(pattern) => format!("the pattern {pattern:02x?}"),
        Origin::Upload(blob) => format!("host data {} read by {writer}", blob.hash.to_short_string()),
        Origin::Result { .. } => format!("result {} of {writer}", segment.source.id.to_short_string()),
        Origin::Clobbered => format!("unknown data from {writer}, whose effects cutape cannot track,"),
    };
    format!("{contents} in bytes {start}..{}", start + segment.len)
}

/// Describes the first byte in which two uploads differ. `None` if the bytes of either are unknown.
fn describe_byte_difference(live: &Segment, recorded: &Segment, start: u64) -> Option<String> {
    let [live_bytes, recorded_bytes] = [live, recorded].map(|segment| match &segment.source.origin {
        Origin::Upload(blob) => {
            Some(blob.get_portable_bytes()?[segment.offset as usize..][..segment.len as usize].to_vec())
        }
        _ => None,
    });
    let mut pairs = live_bytes?.into_iter().zip(recorded_bytes?).zip(start..);
    let ((live_byte, recorded_byte), offset) = pairs.find(|((live, recorded), _)| live != recorded)?;
    Some(format!("\n      byte {offset} was {recorded_byte:#04x}; here it is {live_byte:#04x}"))
}
