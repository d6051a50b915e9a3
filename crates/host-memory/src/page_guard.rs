//! Detects the program's accesses to pages that it must not use yet.
//!
//! A guard makes its pages inaccessible. The `SIGSEGV` handler records the access, and then either lets it proceed
//! or, for a fatal guard, blocks the thread until another one has reported the access and ended the process.

use std::{
    ffi::{c_int, c_void},
    mem,
    ops::Range,
    ptr,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    thread,
    time::Duration,
};

use crate::{HostMemory, PAGE_SIZE};

/// The handler can take no lock, so guards are stored in a fixed table. Once it is full, no guard can be created.
static SLOTS: [Slot; 1024] = [const { Slot::new() }; 1024];
/// One more than the highest index in `SLOTS` that has been used.
static SLOT_COUNT: AtomicUsize = AtomicUsize::new(0);
static ANY_FAULTED: AtomicBool = AtomicBool::new(false);
/// The `SIGSEGV` handler that was installed before `handle_fault`.
static PREVIOUS_HANDLER: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);
/// Incremented whenever a guard is dropped.
static DROP_COUNT: AtomicUsize = AtomicUsize::new(0);
/// The value of `DROP_COUNT` at the last fault that was in no guard.
static DROP_COUNT_AT_RETRY: AtomicUsize = AtomicUsize::new(0);

/// How long a thread that hit a fatal guard waits for the report, before it ends the process itself.
const REPORT_TIMEOUT: Duration = Duration::from_secs(5);
const FAILURE_STATUS: c_int = 86;

struct Slot {
    is_allocated: AtomicBool,
    is_fatal: AtomicBool,
    /// Whether the pages are inaccessible. `start` and `end` stay valid, for a fault that races with disarming.
    is_armed: AtomicBool,
    start: AtomicUsize,
    end: AtomicUsize,
    /// Zero if no fault is recorded.
    fault_address: AtomicUsize,
    fault_instruction: AtomicUsize,
    fault_is_write: AtomicBool,
}

impl Slot {
    const fn new() -> Self {
        Self {
            is_allocated: AtomicBool::new(false),
            is_fatal: AtomicBool::new(false),
            is_armed: AtomicBool::new(false),
            start: AtomicUsize::new(0),
            end: AtomicUsize::new(0),
            fault_address: AtomicUsize::new(0),
            fault_instruction: AtomicUsize::new(0),
            fault_is_write: AtomicBool::new(false),
        }
    }

    fn get_pages(&self) -> Range<usize> {
        self.start.load(SeqCst)..self.end.load(SeqCst)
    }

    /// Applies `protection` to the slot's pages. An unallocated slot has an empty range.
    fn set_protection(&self, protection: c_int) {
        let pages = self.get_pages();
        // SAFETY: the slot's guard keeps these pages mapped, and `HostMemory` disarms guards before it uses them.
        unsafe { libc::mprotect(pages.start as *mut c_void, pages.len(), protection) };
    }

    fn disarm(&self) {
        if self.is_armed.swap(false, SeqCst) {
            self.set_protection(libc::PROT_READ | libc::PROT_WRITE);
        }
    }
}

fn get_used_slots() -> &'static [Slot] {
    &SLOTS[..SLOT_COUNT.load(SeqCst)]
}

/// The program's access to a guarded page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GuardFault {
    /// The byte offset of the access in the allocation.
    pub offset: u64,
    /// The address of the instruction.
    pub instruction: usize,
    pub is_write: bool,
}

/// Makes pages inaccessible. A guard is armed until it faults, cutape itself accesses the memory, or it is dropped.
#[derive(Debug)]
pub struct PageGuard {
    slot_index: usize,
    memory: HostMemory,
}

impl HostMemory {
    /// The byte offsets of the pages that hold nothing but `range`. `None` if there are none, or if `self` is not
    /// a whole allocation that cutape owns: other pages may hold the program's heap or stack.
    fn find_inner_pages(&self, range: &Range<u64>) -> Option<Range<usize>> {
        (self.is_whole_allocation() && range.end <= self.size()).then_some(())?;
        let (start, end) = ((range.start as usize).next_multiple_of(PAGE_SIZE), range.end as usize);
        let end = if end == self.len { end.next_multiple_of(PAGE_SIZE) } else { end / PAGE_SIZE * PAGE_SIZE };
        (start < end).then_some(start..end)
    }

    /// Whether a guard can cover all of `range` and no other byte of this allocation.
    pub fn can_guard_exactly(&self, range: &Range<u64>) -> bool {
        self.find_inner_pages(range)
            .is_some_and(|pages| pages.start as u64 == range.start && pages.end as u64 >= range.end)
    }

    /// Guards the pages that hold nothing but `range`. An access proceeds after it is recorded.
    pub fn guard_inner_pages(&self, range: &Range<u64>) -> Option<PageGuard> {
        self.create_guard(self.find_inner_pages(range)?, false)
    }

    /// Guards every page that holds a byte of `range`. An access never proceeds.
    pub fn guard_enclosing_pages(&self, range: &Range<u64>) -> Option<PageGuard> {
        let page_size = PAGE_SIZE as u64;
        let pages =
            range.start / page_size * page_size..range.end.next_multiple_of(page_size).min(self.size());
        self.create_guard(self.find_inner_pages(&pages)?, true)
    }

    fn create_guard(&self, pages: Range<usize>, is_fatal: bool) -> Option<PageGuard> {
        let is_claimed =
            |slot: &Slot| !slot.is_allocated.load(SeqCst) && !slot.is_allocated.swap(true, SeqCst);
        let slot_index = SLOTS.iter().position(is_claimed)?;
        install_handler();
        SLOT_COUNT.fetch_max(slot_index + 1, SeqCst);
        let slot = &SLOTS[slot_index];
        slot.is_fatal.store(is_fatal, SeqCst);
        slot.start.store(self.address + pages.start, SeqCst);
        slot.end.store(self.address + pages.end, SeqCst);
        let guard = PageGuard { slot_index, memory: self.clone() };
        guard.arm();
        Some(guard)
    }

    pub(crate) fn disarm_guards(&self) {
        let overlaps =
            |pages: Range<usize>| pages.start < self.address + self.len && self.address < pages.end;
        get_used_slots().iter().filter(|slot| overlaps(slot.get_pages())).for_each(Slot::disarm);
    }
}

impl PageGuard {
    /// Whether any guard has faulted since the last call of this function.
    pub fn take_any_faulted() -> bool {
        ANY_FAULTED.load(SeqCst) && ANY_FAULTED.swap(false, SeqCst)
    }

    pub fn arm(&self) {
        let slot = &SLOTS[self.slot_index];
        slot.is_armed.store(true, SeqCst);
        slot.set_protection(libc::PROT_NONE);
    }

    pub fn take_fault(&self) -> Option<GuardFault> {
        let slot = &SLOTS[self.slot_index];
        let offset = slot.fault_address.swap(0, SeqCst).checked_sub(self.memory.address)? as u64;
        let (instruction, is_write) = (slot.fault_instruction.load(SeqCst), slot.fault_is_write.load(SeqCst));
        Some(GuardFault { offset, instruction, is_write })
    }

    /// Ends the process after a fatal guard's fault. No exit handler runs, as a thread is blocked at any point.
    pub fn exit_process() -> ! {
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(FAILURE_STATUS) }
    }
}

impl Drop for PageGuard {
    fn drop(&mut self) {
        let slot = &SLOTS[self.slot_index];
        slot.disarm();
        DROP_COUNT.fetch_add(1, SeqCst);
        slot.end.store(0, SeqCst);
        slot.fault_address.store(0, SeqCst);
        slot.is_allocated.store(false, SeqCst);
    }
}

/// Installs `handle_fault`. It runs for every guard, as the program may have installed a handler of its own since the last one.
fn install_handler() {
    let cutape_handler = handle_fault as *const () as usize;
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the signature that `SA_SIGINFO` requires.
    let previous = unsafe {
        let [mut action, mut previous]: [libc::sigaction; 2] = mem::zeroed();
        action.sa_sigaction = cutape_handler;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGSEGV, &action, &mut previous);
        previous.sa_sigaction
    };
    if previous != cutape_handler {
        PREVIOUS_HANDLER.store(previous, SeqCst);
    }
}

fn wait_for_exit() -> ! {
    const MESSAGE: &[u8] =
        b"cutape: error: the program accessed a device result that the trace does not contain\n";
    thread::sleep(REPORT_TIMEOUT);
    // SAFETY: the pointer and the length describe `MESSAGE`.
    unsafe { libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len()) };
    PageGuard::exit_process()
}

unsafe extern "C" fn handle_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    /// The bit of an x86 page fault's error code that is set for a write.
    const WRITE_BIT: i64 = 2;
    const SEGV_ACCERR: c_int = 2;
    // SAFETY: the kernel passes a valid `info` and `context`.
    let (address, code, registers) = unsafe {
        (
            (*info).si_addr() as usize,
            (*info).si_code,
            &(*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs,
        )
    };
    if code == SEGV_ACCERR {
        let slots = get_used_slots().iter().filter(|slot| slot.get_pages().contains(&address));
        if let Some(slot) = slots.max_by_key(|slot| (slot.is_armed.load(SeqCst), slot.is_fatal.load(SeqCst)))
        {
            // Another thread is disarming the guard, so the access succeeds when it is retried.
            if !slot.is_armed.load(SeqCst) {
                return slot.set_protection(libc::PROT_READ | libc::PROT_WRITE);
            }
            slot.fault_instruction.store(registers[libc::REG_RIP as usize] as usize, SeqCst);
            slot.fault_is_write.store(registers[libc::REG_ERR as usize] & WRITE_BIT != 0, SeqCst);
            let is_fatal = slot.is_fatal.load(SeqCst);
            if !is_fatal {
                slot.disarm();
            }
            slot.fault_address.store(address, SeqCst);
            ANY_FAULTED.store(true, SeqCst);
            if is_fatal {
                wait_for_exit();
            }
            return;
        }
        // The guard may have been dropped between the fault and this handler, so the access is retried.
        let drop_count = DROP_COUNT.load(SeqCst);
        if DROP_COUNT_AT_RETRY.swap(drop_count, SeqCst) != drop_count {
            return;
        }
    }
    // SAFETY: `PREVIOUS_HANDLER` is a disposition that `sigaction` returned. A handler that takes one argument ignores the others.
    unsafe {
        match PREVIOUS_HANDLER.load(SeqCst) {
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::sigaction(signal, &mem::zeroed(), ptr::null_mut());
                libc::raise(signal);
            }
            previous => mem::transmute::<usize, Handler>(previous)(signal, info, context),
        }
    }
}
