//! Decides that a kernel which polls memory will never see the value that it waits for.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use cutape_ptx_exec::Repetition;

/// The names of cutape's threads that run none of the program's code start with this.
pub const THREAD_NAME_PREFIX: &str = "cutape-";
/// The time with no CUDA call after which the threads of the program are examined.
const MIN_IDLE_TIME: Duration = Duration::from_secs(1);
/// The time from when a polling kernel exceeds its instruction budget until it is reported as hung. The timeout
/// applies only if some thread of the program is not blocked, and so may still write the polled value.
const HANG_TIMEOUT: Duration = Duration::from_secs(10);
/// The number of slices that a kernel must still poll for after it first appears to hang. A thread may have written
/// the polled value after the kernel's last slice, and then exited or blocked.
const CONFIRMATION_SLICE_COUNT: u32 = 4;

/// Counts the instructions of consecutive polling slices of a kernel while the program waits for the device.
#[derive(Default)]
pub struct HangDetector {
    instruction_count: u64,
    budget_exceeded_time: Option<Instant>,
    /// The number of consecutive slices after which the kernel appeared to hang.
    suspected_slice_count: u32,
    /// The number of calls that the program had made at the last cycle, and when a cycle first had that number.
    last_call: Option<(u64, Instant)>,
    /// The number of consecutive cycles after which every thread of the program was blocked.
    blocked_cycle_count: u32,
}

impl HangDetector {
    /// Adds `slice_instructions`, and returns whether the kernel hangs.
    pub fn add_slice(&mut self, slice_instructions: u64, budget: u64, idle_thread_count: usize) -> bool {
        self.instruction_count += slice_instructions;
        let appears_to_hang = self.instruction_count > budget
            && (self.budget_exceeded_time.get_or_insert_with(Instant::now).elapsed() > HANG_TIMEOUT
                || list_program_threads().is_some_and(|tasks| tasks.len() <= idle_thread_count));
        self.suspected_slice_count = if appears_to_hang { self.suspected_slice_count + 1 } else { 0 };
        self.suspected_slice_count > CONFIRMATION_SLICE_COUNT
    }

    /// Adds a cycle of the kernel's states, and returns whether the kernel hangs. `ignored_thread_count` threads that
    /// have the program's name write nothing.
    pub fn add_cycle(
        &mut self,
        repetition: Repetition,
        call_count: u64,
        ignored_thread_count: usize,
    ) -> bool {
        let last_call =
            self.last_call.filter(|(count, _)| *count == call_count).unwrap_or((call_count, Instant::now()));
        self.last_call = Some(last_call);
        let idle_time = last_call.1.elapsed();
        let is_blocked = idle_time > MIN_IDLE_TIME
            && list_program_threads().is_some_and(|tasks| {
                tasks.iter().filter(|task| can_continue(task)).count() <= ignored_thread_count
            });
        self.blocked_cycle_count = if is_blocked { self.blocked_cycle_count + 1 } else { 0 };
        // A GPU does not guarantee that an ordinary load observes a concurrent write.
        self.blocked_cycle_count > CONFIRMATION_SLICE_COUNT
            || repetition != Repetition::PollsMemory && idle_time > HANG_TIMEOUT
    }
}

/// Lists the directories in `/proc` of the threads that can run the program's code.
fn list_program_threads() -> Option<Vec<PathBuf>> {
    let is_program_thread = |task: &PathBuf| {
        // The main thread has the program's name, which may itself start with `THREAD_NAME_PREFIX`.
        task.ends_with(std::process::id().to_string())
            || fs::read_to_string(task.join("comm")).is_ok_and(|name| !name.starts_with(THREAD_NAME_PREFIX))
    };
    Some(
        fs::read_dir("/proc/self/task")
            .ok()?
            .flatten()
            .map(|task| task.path())
            .filter(is_program_thread)
            .collect(),
    )
}

/// Returns false if the thread waits on a futex with no timeout, as in a join, so that only another thread wakes it.
fn can_continue(task: &Path) -> bool {
    const FUTEX_SYSCALL_NUMBER: &str = "202";
    let syscall = fs::read_to_string(task.join("syscall")).unwrap_or_default();
    !matches!(Vec::from_iter(syscall.split(' '))[..], [FUTEX_SYSCALL_NUMBER, _, _, _, "0x0", ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_polls_again_after_the_last_writer_thread_exits() {
        const BUDGET: u64 = 10;
        let mut detector = HangDetector::default();
        // With no idle thread, the test's own thread may still write the polled value.
        assert!(!detector.add_slice(2 * BUDGET, BUDGET, 0));
        let slices_until_hang = (0..100).position(|_| detector.add_slice(1, BUDGET, usize::MAX));
        assert_eq!(slices_until_hang, Some(CONFIRMATION_SLICE_COUNT as usize));
    }
}
