//! Gives each line of a process file the call number that findings use.

use cutape_api::Call;
use cutape_args::{FunctionId, Identify};

/// Counts the program's calls in the order of their lines. A line that has a `number` overrides the count.
#[derive(Default)]
pub struct CallNumbering {
    /// The number of the last call of the program. For a run of queries, that of its last repeat.
    last_number: u64,
}

impl CallNumbering {
    /// Sets `call.number`. `call` must be the next line of the file.
    #[inline]
    pub fn assign_number(&mut self, call: &mut Call) {
        let next_number = self.last_number.saturating_add(1);
        if call.has_own_number() {
            if call.number == 0 {
                call.number = next_number;
            }
            self.last_number = call.number.saturating_add(call.repeat_count.saturating_sub(1));
        } else {
            // Lines are in the order of return, so a nested call precedes the call that it belongs to.
            let precedes_its_call =
                call.is_nested || matches!(call.id(), FunctionId::called_from | FunctionId::kernel_described);
            call.number = if precedes_its_call { next_number } else { self.last_number };
        }
    }
}
