//! An append-only file that loses nothing when its process is killed.
//!
//! Lines are copied into a shared mapping, so they are in the page cache at once and cost no system call.
//! Disk space is allocated before it is mapped, so a full disk causes an error and not a later `SIGBUS`.
//! No descriptor stays open, as programs may close them all.

use std::{
    fs::{self, File, OpenOptions},
    io,
    os::{fd::AsRawFd, unix::fs::FileExt},
    path::{Path, PathBuf},
    slice,
    sync::{
        Arc,
        atomic::{Ordering, compiler_fence},
    },
};

use cutape_trace::{END_LINE, get_temporary_path};
use memmap2::{Advice, MmapOptions, MmapRaw};

const MIN_WINDOW_SIZE: u64 = 64 << 10;
const MAX_WINDOW_SIZE: u64 = 4 << 20;

pub struct LogFile {
    path: PathBuf,
    header_len: usize,
    len: u64,
    /// The current mapping, with its offset in the file.
    window: Option<(Arc<MmapRaw>, u64)>,
    has_end_marker: bool,
}

/// Exclusive write access to eight bytes of a line that is already in the file.
pub struct Patch {
    window: Arc<MmapRaw>,
    offset: usize,
}

impl Patch {
    /// Writes `bytes` in a single store, so that a crash leaves either the old or the new value.
    pub fn write(&mut self, bytes: [u8; 8]) {
        // SAFETY: the bytes are within the window and the file, which never shrinks below its lines.
        unsafe {
            self.window.as_mut_ptr().add(self.offset).cast::<u64>().write_unaligned(u64::from_ne_bytes(bytes))
        }
    }
}

impl LogFile {
    pub fn create(path: PathBuf, header: &[u8]) -> io::Result<Self> {
        fs::write(&path, header)?;
        Ok(Self {
            path,
            header_len: header.len(),
            len: header.len() as u64,
            window: None,
            has_end_marker: false,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn open(&self) -> io::Result<File> {
        OpenOptions::new().read(true).write(true).open(&self.path)
    }

    fn map_window(&self, min_size: u64) -> io::Result<Arc<MmapRaw>> {
        let size = self.len.clamp(MIN_WINDOW_SIZE, MAX_WINDOW_SIZE).max(min_size);
        let file = self.open()?;
        // The mapping keeps this lock, which stops `trim_process_files` from truncating the mapped file.
        file.lock_shared()?;
        // SAFETY: the descriptor is open, and the call takes no pointer.
        let window = match unsafe { libc::posix_fallocate(file.as_raw_fd(), self.len as i64, size as i64) } {
            0 => MmapOptions::new().offset(self.len).len(size as usize).map_raw(&file)?,
            code => return Err(io::Error::from_raw_os_error(code)),
        };
        // Populating is cheaper than one page fault per page. Older kernels reject the advice, which is harmless.
        _ = window.advise(Advice::PopulateWrite);
        Ok(Arc::new(window))
    }

    /// Appends `line` and a newline.
    pub fn append(&mut self, line: &[u8]) -> io::Result<()> {
        let end = self.len + line.len() as u64 + 1;
        if self.has_end_marker {
            // A destructor made a call after the end marker was written, so the marker moves after this line.
            self.open()?.write_all_at(&[line, b"\n", END_LINE].concat(), self.len)?;
        } else {
            if self
                .window
                .as_ref()
                .is_none_or(|(window, window_offset)| end > window_offset + window.len() as u64)
            {
                self.window = Some((self.map_window(end - self.len)?, self.len));
            }
            let (window, window_offset) =
                self.window.as_ref().expect("`window` is set: it was mapped above if it was None");
            // SAFETY: this process is the file's only writer, and these bytes are allocated, mapped and not yet used.
            let destination = unsafe {
                slice::from_raw_parts_mut(
                    window.as_mut_ptr().add((self.len - *window_offset) as usize),
                    line.len() + 1,
                )
            };
            destination[..line.len()].copy_from_slice(line);
            // Readers treat a line with a newline as complete, so the newline is stored last.
            compiler_fence(Ordering::Release);
            destination[line.len()] = b'\n';
        }
        self.len = end;
        Ok(())
    }

    /// Returns the eight bytes of the last line that precede its final `suffix_len` bytes.
    pub fn get_patch(&self, suffix_len: usize) -> Option<Patch> {
        let (window, window_offset) = self.window.as_ref()?;
        Some(Patch {
            window: window.clone(),
            offset: ((self.len - *window_offset) as usize).checked_sub(suffix_len + 8)?,
        })
    }

    /// Replaces the file atomically, so that a crash leaves either the old or the new version.
    pub fn replace_header(&mut self, header: &[u8]) -> io::Result<()> {
        let old_contents = fs::read(&self.path)?;
        let calls =
            old_contents.get(self.header_len..self.len as usize).ok_or(io::ErrorKind::UnexpectedEof)?;
        let temporary_path = get_temporary_path(&self.path);
        fs::write(&temporary_path, [header, calls].concat())?;
        fs::rename(temporary_path, &self.path)?;
        (self.header_len, self.len, self.window) = (header.len(), (header.len() + calls.len()) as u64, None);
        if self.has_end_marker { self.write_end_marker() } else { Ok(()) }
    }

    pub fn write_end_marker(&mut self) -> io::Result<()> {
        (self.window, self.has_end_marker) = (None, true);
        let file = self.open()?;
        file.write_all_at(END_LINE, self.len)?;
        file.set_len(self.len + END_LINE.len() as u64)
    }
}
