//! Compiles and runs seeded random kernels, none of which may panic. `CUTAPE_FUZZ=N` tries N times as many.

mod case;

use std::collections::BTreeMap;
use std::{env, panic};

use case::Case;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

#[test]
fn mutated_kernels_run_or_fault_without_a_panic() {
    let case_count = 500 * env::var("CUTAPE_FUZZ").map_or(1, |scale| scale.parse().unwrap());
    let mut rng = TestRng::deterministic_rng(RngAlgorithm::XorShift);
    let (mut kernels_by_message, mut completed_count) = (BTreeMap::new(), 0);
    for _ in 0..case_count {
        let mut bytes = [0; 1024];
        rng.fill_bytes(&mut bytes);
        let case = Case::from_bytes(&bytes);
        match panic::catch_unwind(panic::AssertUnwindSafe(|| case.run_kernel())) {
            Ok(result) => completed_count += usize::from(result.is_some_and(|result| result.fault.is_none())),
            Err(payload) => {
                let message = payload
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or(payload.downcast_ref::<&str>().copied());
                kernels_by_message.entry(message.unwrap_or_default().to_owned()).or_insert(case.ptx);
            }
        }
    }
    let failures: Vec<_> =
        kernels_by_message.iter().map(|(message, ptx)| format!("{message}:\n{ptx}")).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(
        completed_count > case_count / 5,
        "only {completed_count} of {case_count} kernels ran to their end"
    );
}
