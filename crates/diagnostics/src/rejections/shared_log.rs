//! A memory-mapped copy of a process's latest rejections, in a file beside the report file.
//!
//! An update needs no system call, and the file stays valid however the process ends. The file has one flag byte for
//! a successful exit, followed by fixed-size slots. Each slot holds a `RejectedCall` as JSON, terminated by a NUL.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    os::{fd::AsRawFd, unix::ffi::OsStrExt},
    path::Path,
    process,
    ptr::{self, NonNull},
    time::UNIX_EPOCH,
};

use super::{MAX_ENTRY_COUNT, RejectedCall};
use crate::environment;

const HEADER_SIZE: usize = 1;
const SLOT_SIZE: usize = 2048;
const FILE_SIZE: usize = HEADER_SIZE + MAX_ENTRY_COUNT * SLOT_SIZE;

/// Owns a shared mapping of `FILE_SIZE` bytes.
pub(super) struct SharedLog(NonNull<[u8; FILE_SIZE]>);

// SAFETY: the mapping belongs to no thread, and is accessed only through `&mut self`.
unsafe impl Send for SharedLog {}

fn get_path_prefix(report_path: &Path) -> OsString {
    report_path.with_added_extension("rejections-").into()
}

impl SharedLog {
    /// Returns `None` if this process has no report file, or cannot create a file beside it.
    pub(super) fn create() -> Option<Self> {
        let mut path = get_path_prefix(env::var_os(environment::REPORT)?.as_ref());
        // A process ID alone is not unique: `exec` keeps it, and a long run reuses it.
        path.push(format!("{}-{}", process::id(), UNIX_EPOCH.elapsed().ok()?.as_nanos()));
        let mut file = File::create_new(path).ok()?;
        // A store to a hole in the file would raise `SIGBUS` if the disk is full.
        file.write_all(&vec![0; FILE_SIZE]).ok()?;
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: this creates a new mapping, at an address that the kernel chooses.
        let address = unsafe {
            libc::mmap(ptr::null_mut(), FILE_SIZE, protection, libc::MAP_SHARED, file.as_raw_fd(), 0)
        };
        NonNull::new(address).filter(|_| address != libc::MAP_FAILED).map(|address| Self(address.cast()))
    }

    fn as_bytes_mut(&mut self) -> &mut [u8; FILE_SIZE] {
        // SAFETY: the mapping lives as long as `self`. The file is new and named after this process, so no other
        // process writes to it.
        unsafe { self.0.as_mut() }
    }

    pub(super) fn write_slot(&mut self, slot: usize, rejected_call: &RejectedCall) {
        encode_slot(&mut self.as_bytes_mut()[HEADER_SIZE + slot * SLOT_SIZE..][..SLOT_SIZE], rejected_call);
    }

    pub(super) fn mark_successful_exit(&mut self) {
        self.as_bytes_mut()[0] = 1;
    }
}

impl Drop for SharedLog {
    fn drop(&mut self) {
        // SAFETY: `create` mapped this range, and no reference to it remains.
        unsafe { libc::munmap(self.0.as_ptr().cast(), FILE_SIZE) };
    }
}

/// Stores `rejected_call` in `slot`. If it is too long, this drops its label and location and truncates its reason.
fn encode_slot(slot: &mut [u8], rejected_call: &RejectedCall) {
    let mut try_encode = |rejected_call: &RejectedCall| {
        let mut remaining = &mut *slot;
        serde_json::to_writer(&mut remaining, rejected_call).is_ok() && remaining.write_all(&[0]).is_ok()
    };
    if !try_encode(rejected_call) {
        // JSON escapes a byte with at most 6 bytes.
        let reason = &rejected_call.reason[..rejected_call.reason.floor_char_boundary(SLOT_SIZE / 8)];
        let ellipsis = if reason.len() < rejected_call.reason.len() { "..." } else { "" };
        let reason = format!("{reason}{ellipsis}").into();
        try_encode(&RejectedCall { reason, label: None, location: None, ..rejected_call.clone() });
    }
}

/// Returns `None` for an empty slot, or one that a killed process left incomplete.
fn decode_slot(slot: &[u8]) -> Option<RejectedCall> {
    serde_json::from_slice(slot.split(|byte| *byte == 0).next()?).ok()
}

/// Reads the latest rejections, oldest first, of the processes whose report file is `report_path`. Those of processes
/// that exited with status 0 are returned only if no other process has any.
pub fn read_rejections(report_path: &Path) -> io::Result<Vec<RejectedCall>> {
    let prefix = get_path_prefix(report_path);
    let (mut of_failed, mut of_successful) = (Vec::new(), Vec::new());
    for entry in fs::read_dir(report_path.parent().unwrap_or(report_path))? {
        let path = entry?.path();
        if path.as_os_str().as_bytes().starts_with(prefix.as_bytes())
            && let Some((header, slots)) = fs::read(path)?.split_at_checked(HEADER_SIZE)
        {
            let rejections = if header == [0] { &mut of_failed } else { &mut of_successful };
            rejections.extend(slots.chunks(SLOT_SIZE).filter_map(decode_slot));
        }
    }
    let mut rejections = if of_failed.is_empty() { of_successful } else { of_failed };
    rejections.sort_by_key(|rejected_call| rejected_call.time);
    Ok(rejections)
}

#[cfg(test)]
mod tests {
    use super::{super::tests::create_call, *};

    #[test]
    fn a_long_reason_is_truncated_to_fit_its_slot() {
        let mut slot = [0; SLOT_SIZE];
        encode_slot(&mut slot, &create_call("cuInit", &"\u{1}".repeat(SLOT_SIZE)));
        assert_eq!(decode_slot(&slot).unwrap().reason, "\u{1}".repeat(SLOT_SIZE / 8) + "...");
        let short_call = create_call("cuInit", "short");
        encode_slot(&mut slot, &short_call);
        assert_eq!(decode_slot(&slot), Some(short_call));
    }
}
