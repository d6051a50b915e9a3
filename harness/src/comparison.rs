//! Compares the emulator's results with those of a test's recording.

use std::{
    env,
    fmt::{self, Display},
    panic::Location,
    path::Path,
    process::Command,
};

use cutape_control::{Checkpoint, environment};
use cutape_trace::Trace;
use serde::{Deserialize, Serialize};

use crate::{
    Finding, Findings,
    runner::{
        cases::{self, ComparisonRole},
        launcher::detach_repeated_run,
        process::{OutputMode, run_process},
        protocol::{Ending, Plan},
    },
    scope,
};

const MAX_LISTED_DIFFERENCES: usize = 5;

/// A value matches if it differs from the recorded one by at most `absolute + relative * recorded.abs()`.
///
/// An `f64` converts to a tolerance with that value in both fields. NaN matches only NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

impl From<f64> for Tolerance {
    fn from(tolerance: f64) -> Self {
        Self { absolute: tolerance, relative: tolerance }
    }
}

/// A result that [`compare_with_recording`] can compare: a number, or a vector, array, tuple, `Option` or `Result` of
/// such results.
pub trait Numbers {
    #[doc(hidden)]
    fn append_to(&self, numbers: &mut Vec<Number>);
}

/// One element of a result. A float is stored as its bits, because JSON has no NaN.
#[doc(hidden)]
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Number {
    F32(u32),
    F64(u64),
    Integer(i128),
    /// A `None` or an `Err`, which matches only the same text.
    Missing(String),
}

macro_rules! impl_numbers_for_scalars {
    ($($variant:ident($value:ident: $($scalar:ty),*) => $convert:expr;)*) => {$($(
        impl Numbers for $scalar {
            fn append_to(&self, numbers: &mut Vec<Number>) {
                let $value = *self;
                numbers.push(Number::$variant($convert));
            }
        }
    )*)*};
}

impl_numbers_for_scalars! {
    F32(value: f32) => value.to_bits();
    F64(value: f64) => value.to_bits();
    Integer(value: bool, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize) => value as i128;
}

macro_rules! impl_numbers_for_tuples {
    ($(($($element:ident $index:tt),*))*) => {$(
        impl<$($element: Numbers),*> Numbers for ($($element,)*) {
            fn append_to(&self, numbers: &mut Vec<Number>) {
                $(self.$index.append_to(numbers);)*
            }
        }
    )*};
}

impl_numbers_for_tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

impl<T: Numbers> Numbers for Vec<T> {
    fn append_to(&self, numbers: &mut Vec<Number>) {
        self.iter().for_each(|element| element.append_to(numbers));
    }
}

impl<T: Numbers, const N: usize> Numbers for [T; N] {
    fn append_to(&self, numbers: &mut Vec<Number>) {
        self.iter().for_each(|element| element.append_to(numbers));
    }
}

impl<T: Numbers> Numbers for Option<T> {
    fn append_to(&self, numbers: &mut Vec<Number>) {
        match self {
            Some(value) => value.append_to(numbers),
            None => numbers.push(Number::Missing("None".into())),
        }
    }
}

impl<T: Numbers, E: Display> Numbers for Result<T, E> {
    fn append_to(&self, numbers: &mut Vec<Number>) {
        match self {
            Ok(value) => value.append_to(numbers),
            Err(error) => numbers.push(Number::Missing(format!("Err({error})"))),
        }
    }
}

impl Number {
    fn to_f64(&self) -> Option<f64> {
        match *self {
            Self::F32(bits) => Some(f32::from_bits(bits).into()),
            Self::F64(bits) => Some(f64::from_bits(bits)),
            Self::Integer(value) => Some(value as f64),
            Self::Missing(_) => None,
        }
    }

    /// Returns the absolute difference, which is infinite if the two differ and one of them is not finite.
    fn get_distance(&self, other: &Self) -> f64 {
        match (self, other, self.to_f64().zip(other.to_f64())) {
            _ if self == other => 0.0,
            (Self::Integer(left), Self::Integer(right), _) => left.abs_diff(*right) as f64,
            (.., Some((left, right))) if left.is_nan() && right.is_nan() => 0.0,
            (.., Some((left, right))) if left.is_finite() && right.is_finite() => (left - right).abs(),
            _ => f64::INFINITY,
        }
    }
}

impl Display for Number {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::F32(bits) => write!(formatter, "{:?}", f32::from_bits(*bits)),
            Self::F64(bits) => write!(formatter, "{:?}", f64::from_bits(*bits)),
            Self::Integer(value) => value.fmt(formatter),
            Self::Missing(text) => text.fmt(formatter),
        }
    }
}

/// The result of the body in the process that emulates it.
#[derive(Serialize, Deserialize)]
pub struct EmulatedResult {
    /// The source location of the call, which shows whether that process has reached the right one.
    location: String,
    numbers: Vec<Number>,
    errors: Vec<Finding>,
}

/// Runs `body` with the test's recording and on the emulator, and panics if the results differ by more than
/// `tolerance`. Returns the recorded result.
///
/// The test must have the option `replay`. A second process runs the test on the emulator up to the end of this call,
/// so a [`stand_in`](crate::stand_in) applies there. On a real GPU, which includes recording, `body` only runs.
#[track_caller]
pub fn compare_with_recording<T: Numbers>(tolerance: impl Into<Tolerance>, body: impl FnOnce() -> T) -> T {
    let (tolerance, location): (Tolerance, _) = (tolerance.into(), Location::caller().to_string());
    assert!(
        tolerance.absolute >= 0.0 && tolerance.relative >= 0.0,
        "compare_with_recording: `tolerance` must not be negative or NaN, but is {tolerance:?}"
    );
    let flatten_result = |result: &T| {
        let mut numbers = Vec::new();
        result.append_to(&mut numbers);
        numbers
    };
    let plan = match cases::start_comparison() {
        ComparisonRole::Requester(plan) => plan,
        ComparisonRole::None => return body(),
        ComparisonRole::Emulator => {
            let numbers = flatten_result(&body());
            let mut errors =
                scope::take_findings(Checkpoint::default()).err().map_or(Vec::new(), |findings| findings.0);
            errors.retain(|finding| matches!(finding, Finding::Error(_)));
            cases::end_process(Ending::Emulated(EmulatedResult { location, numbers, errors }))
        }
    };
    assert!(
        env::var_os(environment::TEST).is_some() && env::var_os(environment::EMULATE).is_none(),
        "compare_with_recording requires a test that is marked #[cutape::test(replay)]"
    );
    let result = body();
    if let Some(trace) = env::var_os(environment::REPLAY) {
        let emulated =
            emulate_comparison(trace.as_ref(), &plan, &location).unwrap_or_else(|error| panic!("{error}"));
        if let Some(message) = describe_differences(&flatten_result(&result), &emulated, tolerance) {
            panic!(
                "{message}\n  help: `cutape check {}` lists each call whose result differs",
                trace.display()
            );
        }
    }
    result
}

/// Runs this test again, on an emulated device with the properties of `trace`, up to the call that `plan` selects.
fn emulate_comparison(
    trace: &Path,
    plan: &Plan,
    location: &str,
) -> Result<Vec<Number>, Box<dyn std::error::Error>> {
    let gpu_count = Trace::open(trace)?.read_profile()?.map_or(1, |profile| profile.devices.len());
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).env_remove(environment::REPLAY);
    detach_repeated_run(
        command.env(environment::EMULATE, gpu_count.to_string()).env(environment::TRACE, trace),
    );
    let run = run_process(&mut command, plan, OutputMode::HoldAll)?;
    let cause = match run.outcome.map(|outcome| outcome.ending) {
        Some(Ending::Emulated(result)) if result.location != location => {
            format!("it reached the comparison at {} instead", result.location)
        }
        Some(Ending::Emulated(result)) if result.errors.is_empty() => return Ok(result.numbers),
        Some(Ending::Emulated(result)) => Findings(result.errors).to_string(),
        Some(Ending::Failed(failure)) => [run.held_lines, vec![failure.message]].concat().join("\n"),
        _ => [run.held_lines, vec![format!("its process ended first, with {}", run.status)]]
            .concat()
            .join("\n"),
    };
    Err(format!("the emulator could not run the test up to the end of this comparison:\n{cause}").into())
}

/// Returns `None` if each of the `emulated` values is within `tolerance` of its `recorded` one.
fn describe_differences(recorded: &[Number], emulated: &[Number], tolerance: Tolerance) -> Option<String> {
    let distances = recorded.iter().zip(emulated).map(|(recorded, emulated)| recorded.get_distance(emulated));
    let differences = Vec::from_iter(distances.enumerate().filter(|&(index, distance)| {
        let magnitude = recorded[index].to_f64().filter(|value| value.is_finite()).map_or(0.0, f64::abs);
        distance > tolerance.absolute + tolerance.relative * magnitude
    }));
    let (recorded_count, emulated_count) = (recorded.len(), emulated.len());
    let mut message = match differences.len() {
        _ if recorded_count != emulated_count => {
            format!(
                "the recorded result has {recorded_count} values, and the emulated one has {emulated_count}"
            )
        }
        0 => return None,
        count => format!(
            "the emulator differs from the recording in {count} of {recorded_count} values, with a tolerance of \
             {:e} absolute and {:e} relative",
            tolerance.absolute, tolerance.relative
        ),
    };
    let format_difference = |&(index, distance): &(usize, f64)| {
        format!(
            "index {index}: recorded {}, emulated {}, difference {distance:.2e}",
            recorded[index], emulated[index]
        )
    };
    message.extend(
        differences
            .iter()
            .take(MAX_LISTED_DIFFERENCES)
            .map(|entry| format!("\n  {}", format_difference(entry))),
    );
    let largest = differences.iter().max_by(|left, right| left.1.total_cmp(&right.1));
    let largest = largest.filter(|_| differences.len() > MAX_LISTED_DIFFERENCES);
    message.extend(largest.map(|entry| format!("\n  the largest is at {}", format_difference(entry))));
    Some(message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare<T: Numbers>(recorded: T, emulated: T, tolerance: impl Into<Tolerance>) -> Option<String> {
        let [recorded, emulated] = [recorded, emulated].map(|result| {
            let mut numbers = Vec::new();
            result.append_to(&mut numbers);
            numbers
        });
        describe_differences(&recorded, &emulated, tolerance.into())
    }

    #[test]
    fn values_match_only_within_the_tolerance() {
        assert_eq!(compare([0.0, f32::NAN, f32::INFINITY], [-0.0, -f32::NAN, f32::INFINITY], 0.0), None);
        assert_eq!(compare((1e6, 0.0), (1e6 + 0.5, 5e-7), 1e-6), None);
        assert!(compare(1e6, 1e6 + 0.5, Tolerance { absolute: 1e-6, relative: 0.0 }).is_some());
        assert!(compare(u64::MAX, u64::MAX - 1, 0.0).is_some());
        for (recorded, emulated) in [(f64::NAN, 1.0), (1.0, f64::NAN), (f64::INFINITY, f64::MAX)] {
            assert!(compare(recorded, emulated, 1.0).is_some());
        }
    }

    #[test]
    fn messages_locate_the_differences() {
        insta::assert_snapshot!(compare([1; 8], [1, 2, 2, 2, 2, 2, 9, 2], 0.0).unwrap(), @r"
        the emulator differs from the recording in 7 of 8 values, with a tolerance of 0e0 absolute and 0e0 relative
          index 1: recorded 1, emulated 2, difference 1.00e0
          index 2: recorded 1, emulated 2, difference 1.00e0
          index 3: recorded 1, emulated 2, difference 1.00e0
          index 4: recorded 1, emulated 2, difference 1.00e0
          index 5: recorded 1, emulated 2, difference 1.00e0
          the largest is at index 6: recorded 1, emulated 9, difference 8.00e0
        ");
        insta::assert_snapshot!(compare(Ok(vec![0.5_f32, 1.0]), Err("no device"), 0.1).unwrap(), @r"
        the recorded result has 2 values, and the emulated one has 1
          index 0: recorded 0.5, emulated Err(no device), difference inf
        ");
    }
}
