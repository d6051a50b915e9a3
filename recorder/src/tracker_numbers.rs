//! Converts the tracker's numbers, which count nested calls and observations too, to those of the program's calls.

#[derive(Default)]
pub struct TrackerNumbers {
    /// One entry for each run of nested calls and observations, in order.
    runs: Vec<UnnumberedRun>,
}

struct UnnumberedRun {
    last_tracker_number: u64,
    /// The number of nested calls and observations up to the end of the run.
    total_count: u64,
}

impl TrackerNumbers {
    pub fn add_unnumbered(&mut self, tracker_number: u64) {
        let total_count = self.runs.last().map_or(0, |run| run.total_count) + 1;
        self.runs.pop_if(|run| run.last_tracker_number + 1 == tracker_number);
        self.runs.push(UnnumberedRun { last_tracker_number: tracker_number, total_count });
    }

    /// `tracker_number` must be that of a call of the program.
    pub fn get_call_number(&self, tracker_number: u64) -> u64 {
        let earlier_runs =
            &self.runs[..self.runs.partition_point(|run| run.last_tracker_number < tracker_number)];
        tracker_number - earlier_runs.last().map_or(0, |run| run.total_count)
    }
}

#[test]
fn nested_calls_and_observations_are_not_counted() {
    let mut numbers = TrackerNumbers::default();
    [2, 3, 6].into_iter().for_each(|tracker_number| numbers.add_unnumbered(tracker_number));
    assert_eq!([1, 4, 5, 7].map(|tracker_number| numbers.get_call_number(tracker_number)), [1, 2, 3, 4]);
}
