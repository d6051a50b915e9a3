//! Builds the arguments of `client.c`, and inserts the waits that give the program exactly one legal outcome.

/// An index into the client's buffers.
pub type Slot = u64;

pub const PINNED: Slot = 4;
pub const MANAGED: Slot = 5;
/// A pinned buffer that each step allocates again.
pub const PINNED_SCRATCH: Slot = 8;
/// Device buffers that each step allocates again.
pub const SCRATCH: [Slot; 2] = [9, 10];
/// The address of a variable, as a kernel returned it.
pub const VARIABLE: Slot = 11;
pub const MAPPING: Slot = 12;
const SLOT_COUNT: usize = 13;

/// With no padding between allocations, a buffer of this size is adjacent to its neighbors.
pub const PACKED_SIZE: u64 = 512;
/// The index of the word that the host polls in a pinned or managed buffer.
pub const FLAG_WORD: u64 = 32;

#[derive(Default)]
pub struct Script {
    job: usize,
    pub commands: Vec<String>,
    /// Whether the replay may fail with an error even if the program is the recorded one.
    pub may_fail_replay: bool,
    /// Whether a kernel faults.
    pub faults: bool,
    /// The value of each buffer's [`FLAG_WORD`] once all work has run.
    pub flags: [u64; SLOT_COUNT],
    pub has_used_heap: bool,
    pub has_located_variable: bool,
    /// The number of commands that the host knows to be complete. The next three fields count commands too.
    completed_count: usize,
    last_uses: [usize; SLOT_COUNT],
    last_host_function: usize,
    last_event: usize,
    /// Whether device `printf` text may be waiting for a synchronization.
    has_buffered_text: bool,
}

impl Script {
    pub fn new(job: usize) -> Self {
        Self { job, ..Self::default() }
    }

    /// Adds a command that needs no ordering.
    pub fn push(&mut self, name: &str, operands: &[u64]) {
        let command = format!("{} {name}", self.job);
        self.commands.push(operands.iter().fold(command, |command, operand| format!("{command} {operand}")));
    }

    /// Adds stream work that may access `buffers`.
    pub fn enqueue(&mut self, name: &str, operands: &[u64], buffers: &[Slot]) {
        self.push(name, operands);
        buffers.iter().for_each(|slot| self.last_uses[*slot as usize] = self.commands.len());
    }

    /// Adds a host function, which accesses the pinned buffer and prints.
    pub fn enqueue_host_function(&mut self, operands: &[u64]) {
        self.wait_if(self.has_buffered_text);
        self.enqueue("host_function", operands, &[PINNED]);
        self.last_host_function = self.commands.len();
    }

    pub fn has_pending_host_function(&self) -> bool {
        self.last_host_function > self.completed_count
    }

    pub fn enqueue_print(&mut self, source: Slot, addend: u64) {
        self.enqueue("print", &[source, addend], &[source]);
        self.has_buffered_text = true;
    }

    pub fn record_event(&mut self) {
        self.push("record_event", &[]);
        self.last_event = self.commands.len();
    }

    pub fn wait_for_event(&mut self) {
        self.push("wait_for_event", &[]);
        self.completed_count = self.completed_count.max(self.last_event);
    }

    /// Adds a command that starts with a synchronization, which also flushes device `printf` text.
    pub fn wait(&mut self, name: &str, operands: &[u64]) {
        self.wait_implicitly(name, operands);
        self.has_buffered_text = false;
    }

    /// Adds a copy to pageable memory. It blocks, but whether it flushes device `printf` text is unspecified.
    pub fn read_back(&mut self, name: &str, operands: &[u64]) {
        self.wait_if(self.has_buffered_text);
        self.wait_implicitly(name, operands);
    }

    /// Adds a free or a poll, after which all earlier work is complete.
    pub fn wait_implicitly(&mut self, name: &str, operands: &[u64]) {
        self.push(name, operands);
        self.completed_count = self.commands.len();
    }

    /// Spins until the flag in `slot` has been incremented by the last enqueued kernel.
    pub fn poll_flag(&mut self, slot: Slot) {
        self.flags[slot as usize] += 1;
        self.wait_implicitly("host_poll", &[slot, self.flags[slot as usize]]);
    }

    /// Synchronizes only if work that accesses `slot` may be running.
    pub fn wait_until_idle(&mut self, slot: Slot) {
        self.wait_if(self.last_uses[slot as usize] > self.completed_count);
    }

    /// Prints a pinned or managed buffer from the host.
    pub fn read_on_host(&mut self, slot: Slot) {
        self.wait_if(self.has_buffered_text || self.has_pending_host_function());
        self.wait_until_idle(slot);
        self.push("host_peek", &[slot]);
    }

    pub fn upload(&mut self, slot: Slot, seed: u64) {
        self.enqueue("upload", &[slot, seed], &[slot]);
    }

    pub fn download(&mut self, slot: Slot) {
        self.read_back("download", &[slot]);
    }

    /// `destination[i] = destination[i] * factor + source[i] + addend`, for the first `word_count` words.
    pub fn mix(&mut self, destination: Slot, source: Slot, addend: u64, word_count: u64) {
        self.enqueue("mix", &[destination, source, addend, word_count], &[destination, source]);
    }

    pub fn copy(&mut self, destination: Slot, source: Slot, word_count: u64) {
        self.enqueue("copy", &[destination, source, word_count], &[destination, source]);
    }

    /// Replaces the scratch buffer `slot` with a new one of 16 zeroed words.
    pub fn allocate_zeroed(&mut self, slot: Slot) {
        self.push("alloc", &[slot]);
        self.enqueue("fill", &[slot, 0], &[slot]);
    }

    fn wait_if(&mut self, is_needed: bool) {
        if is_needed {
            self.wait("sync", &[]);
        }
    }
}
