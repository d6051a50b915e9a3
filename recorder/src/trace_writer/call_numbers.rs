//! Decides which lines must state their call number. A reader counts the calls of all other lines, as
//! `cutape_trace::CallNumbering` does.

use std::cmp::max;

use crate::run_length::EndedRun;

pub struct CallNumbers {
    /// The highest number so far. It includes the repeats of a run of queries only once that run has ended.
    highest_number: u64,
    /// The number that a reader gives to the next call. `None` if it depends on a count that may still grow.
    implied_number: Option<u64>,
    /// The index of the previous line, if that is a run of the program's queries.
    open_run_line: Option<u64>,
}

impl Default for CallNumbers {
    fn default() -> Self {
        Self { highest_number: 0, implied_number: Some(1), open_run_line: None }
    }
}

impl CallNumbers {
    /// Must be called before each line is appended. `ended_run` is the calling thread's run, if that line ends one.
    pub fn begin_line(&mut self, ended_run: Option<EndedRun>) {
        let repeat_count = ended_run.map_or(0, |run| run.repeat_count);
        self.highest_number += repeat_count;
        if let Some(line) = self.open_run_line.take() {
            let is_count_final = ended_run.is_some_and(|run| run.line_index == line);
            self.implied_number =
                self.implied_number.filter(|_| is_count_final).map(|number| number + repeat_count);
        }
    }

    /// Adds a call of the program, and returns its number if the line must state it. `model_number` is the number
    /// that the device model has assigned, or 0.
    pub fn add_call(&mut self, model_number: u64) -> Option<u64> {
        let number = if model_number == 0 { self.highest_number + 1 } else { model_number };
        self.highest_number = max(self.highest_number, number);
        (self.implied_number.replace(number + 1) != Some(number)).then_some(number)
    }

    pub fn open_run(&mut self, line_index: u64) {
        self.open_run_line = Some(line_index);
    }
}
