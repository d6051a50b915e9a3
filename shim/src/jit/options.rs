//! The JIT options of one call, in the program's memory.

use cutape_api::{Hasher, constants::JIT_OPTION};

use crate::abi::ArgPtr;

/// No text starts with this byte, so it shows that the driver has not written a buffer.
const SENTINEL: u8 = 0xff;

/// The values that the compiler writes to the output options. A field is `None` if the program omitted its option.
#[derive(Default)]
pub struct JitOutputs {
    pub info_log: Option<Log>,
    pub error_log: Option<Log>,
    pub threads_per_block: Option<u32>,
}

#[derive(Default)]
pub struct Log {
    /// The text without its NUL terminator. `None` if the buffer has not been written.
    pub text: Option<Vec<u8>>,
    /// The value of the `*_SIZE_BYTES` option after the call.
    pub size: u32,
}

/// The locations of the outputs in the program's memory.
pub struct JitOptions {
    info_log: Option<LogBuffer>,
    error_log: Option<LogBuffer>,
    threads_per_block: Option<OptionValue>,
    wall_time: Option<OptionValue>,
    pub is_verbose: bool,
}

/// An element of the `void*` array of option values. Only [`JitOptions::read`] creates one.
#[derive(Clone, Copy)]
struct OptionValue(ArgPtr<'static>);

impl OptionValue {
    /// Reads a value that is an integer cast to a pointer.
    fn read_integer(self) -> u32 {
        // SAFETY: by the contract of `JitOptions::read`.
        unsafe { self.0.read_uint(4) as u32 }
    }

    fn read_pointer(self) -> Option<ArgPtr<'static>> {
        // SAFETY: by the contract of `JitOptions::read`.
        unsafe { self.0.read_pointer() }
    }

    /// An unchanged value is not stored, as the array may be read-only where the driver would not write it.
    fn write_integer(self, value: u32) {
        if self.read_integer() != value {
            // SAFETY: by the contract of `JitOptions::read`.
            unsafe { self.0.write_uint(8, value.into()) };
        }
    }
}

struct LogBuffer {
    /// Points to `capacity` writable bytes. `None` if the program's pointer is null or `capacity` is zero.
    start: Option<ArgPtr<'static>>,
    size: Option<OptionValue>,
    capacity: usize,
    is_written: bool,
    /// The byte that `SENTINEL` replaces during a call.
    saved_byte: u8,
}

impl JitOptions {
    /// Reads the `count` elements of the arrays `options` and `values`, and adds their input values to `hasher`.
    ///
    /// # Safety
    /// Both arrays must have `count` elements. `values`, and each log buffer in it, must stay valid whenever the
    /// result is used. The driver requires that for the call, or for the life of the link that the call creates.
    pub unsafe fn read(options: ArgPtr, values: ArgPtr, count: usize, hasher: &mut Hasher) -> Self {
        // SAFETY: by this function's contract; each `index` is less than `count`.
        let (get_option, get_value) = unsafe {
            (
                |index: usize| options.byte_add(4 * index).read_uint(4),
                |index: usize| OptionValue(ArgPtr::from_address(values.address() + 8 * index)),
            )
        };
        let get_name = |index| JIT_OPTION.find_short_name(get_option(index) as i32).unwrap_or_default();
        for index in 0..count {
            let (name, value) = (get_name(index), get_value(index));
            let is_pointer = ["_BUFFER", "_NAMES", "_ADDRESSES"].iter().any(|suffix| name.ends_with(suffix));
            hasher.write_int(get_option(index)).write_int(match name {
                "WALL_TIME" | "TARGET_FROM_CUCONTEXT" => 0,
                _ if is_pointer => value.read_pointer().is_some().into(),
                _ => value.read_integer().into(),
            });
        }
        let find_value = |name| (0..count).rfind(|index| get_name(*index) == name).map(get_value);
        // SAFETY: each pair of names is a log buffer and its size, which are valid by this function's contract.
        let find_buffer = |pointer, size| unsafe { LogBuffer::new(find_value(pointer), find_value(size)) };
        Self {
            info_log: find_buffer("INFO_LOG_BUFFER", "INFO_LOG_BUFFER_SIZE_BYTES"),
            error_log: find_buffer("ERROR_LOG_BUFFER", "ERROR_LOG_BUFFER_SIZE_BYTES"),
            threads_per_block: find_value("THREADS_PER_BLOCK"),
            wall_time: find_value("WALL_TIME"),
            is_verbose: find_value("LOG_VERBOSE").is_some_and(|value| value.read_integer() != 0),
        }
    }

    /// Whether there is an output other than the wall time.
    pub fn has_recorded_outputs(&self) -> bool {
        self.info_log.is_some() || self.error_log.is_some() || self.threads_per_block.is_some()
    }

    pub fn has_outputs(&self) -> bool {
        self.has_recorded_outputs() || self.wall_time.is_some()
    }

    /// Prepares for a call to the real driver, after which `read_outputs` must be called.
    pub fn insert_sentinels(&mut self) {
        self.info_log.iter_mut().chain(&mut self.error_log).for_each(LogBuffer::insert_sentinel);
    }

    pub fn read_outputs(&mut self) -> JitOutputs {
        // The two logs may share a buffer, so the sentinels are removed in reverse order.
        let error_log = self.error_log.as_mut().map(LogBuffer::read_log);
        let info_log = self.info_log.as_mut().map(LogBuffer::read_log);
        JitOutputs { info_log, error_log, threads_per_block: self.get_threads_per_block() }
    }

    /// Returns the outputs of a compiler that logs `info` and `error`, and targets the requested block size.
    pub fn format_outputs(&self, info: &str, error: &str) -> JitOutputs {
        JitOutputs {
            info_log: self.info_log.as_ref().map(|buffer| buffer.truncate_log(info)),
            error_log: self.error_log.as_ref().map(|buffer| buffer.truncate_log(error)),
            threads_per_block: self.get_threads_per_block(),
        }
    }

    /// Writes `outputs` to the program's memory, and sets the wall time to zero.
    pub fn write_outputs(&self, outputs: &JitOutputs) {
        for (buffer, log) in [(&self.info_log, &outputs.info_log), (&self.error_log, &outputs.error_log)] {
            if let (Some(buffer), Some(log)) = (buffer, log) {
                buffer.write_log(log);
            }
        }
        self.threads_per_block.inspect(|value| value.write_integer(outputs.threads_per_block.unwrap_or(0)));
        self.wall_time.inspect(|value| value.write_integer(0_f32.to_bits()));
    }

    fn get_threads_per_block(&self) -> Option<u32> {
        self.threads_per_block.map(OptionValue::read_integer)
    }
}

impl LogBuffer {
    /// Returns `None` if the program passed neither option.
    ///
    /// # Safety
    /// `pointer` must be null, or point to `size` bytes that are writable whenever the result is used.
    unsafe fn new(pointer: Option<OptionValue>, size: Option<OptionValue>) -> Option<Self> {
        pointer.or(size)?;
        let capacity = size.map_or(0, |size| size.read_integer() as usize);
        let start = pointer.and_then(OptionValue::read_pointer).filter(|_| capacity > 0);
        Some(Self { start, size, capacity, is_written: false, saved_byte: 0 })
    }

    fn insert_sentinel(&mut self) {
        if let Some(start) = self.start.filter(|_| !self.is_written) {
            // SAFETY: by the contract of `new`, as `capacity` is at least 1.
            unsafe {
                self.saved_byte = start.read_uint(1) as u8;
                start.write_bytes(&[SENTINEL]);
            }
        }
    }

    fn read_log(&mut self) -> Log {
        let size = self.size.map_or(0, OptionValue::read_integer);
        let Some(start) = self.start else { return Log { text: None, size } };
        // SAFETY: by the contract of `new`; each access is within `capacity` bytes.
        unsafe {
            self.is_written |= start.read_uint(1) as u8 != SENTINEL;
            if !self.is_written {
                start.write_bytes(&[self.saved_byte]);
                return Log { text: None, size };
            }
            // The log may contain NULs between messages. If `size` equals `capacity`, it may still be the input value.
            let min_len = if (size as usize) < self.capacity { size.saturating_sub(1) as usize } else { 0 };
            let len = (min_len..self.capacity).find(|offset| start.byte_add(*offset).read_uint(1) == 0);
            Log { text: Some(start.as_bytes(len.unwrap_or(self.capacity)).to_vec()), size }
        }
    }

    fn truncate_log(&self, text: &str) -> Log {
        // The size of a truncated log counts its NUL terminator.
        let size = self.start.map_or(0, |_| text.len().min(self.capacity) as u32);
        Log { size, text: self.start.map(|_| text.as_bytes()[..text.len().min(self.capacity - 1)].to_vec()) }
    }

    fn write_log(&self, log: &Log) {
        if let Some((start, text)) = self.start.zip(log.text.as_deref()) {
            let terminated = [text, &[0]].concat();
            // SAFETY: by the contract of `new`; at most `capacity` bytes are written.
            unsafe { start.write_bytes(&terminated[..terminated.len().min(self.capacity)]) };
        }
        self.size.inspect(|size| size.write_integer(log.size));
    }
}
