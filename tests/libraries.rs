//! Tests of cuRAND and cuBLAS under `emulate`. `suites/libraries/calls.c` describes the syntax of a case.

use std::{fs, path::Path, process::Command};

use insta::assert_snapshot;

use crate::support::{CommandOutput, Fixture, run_command};

const SUITE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../suites/libraries");

/// A fixture that holds a build of `calls.c`.
struct CaseRunner(Fixture);

impl CaseRunner {
    fn new() -> Self {
        let fixture = Fixture::new();
        run_command(fixture.create_command("cc").args([
            "-O1",
            "-o",
            "calls",
            &format!("{SUITE_DIRECTORY}/calls.c"),
            "-ldl",
            "-lm",
        ]))
        .expect_success();
        Self(fixture)
    }

    fn run_cases(&self, mode: &str, cases: &[&str]) -> CommandOutput {
        fs::write(self.0.get_path("cases"), cases.join("\n")).unwrap();
        run_command(
            self.0
                .create_cutape_command(mode)
                .args(["--", "./calls"])
                .stdin(fs::File::open(self.0.get_path("cases")).unwrap()),
        )
    }
}

/// Compares the emulator with an H200's results for every `step`th case that passes `filter`.
/// `suites/libraries/run.sh` compares all the cases.
fn assert_matches_gpu(library: &str, step: usize, filter: fn(&str) -> bool) {
    let gpu_results =
        run_command(Command::new("gzip").arg("-dc").arg(format!("{SUITE_DIRECTORY}/{library}.h200.gz")))
            .expect_success();
    let known_differences = fs::read_to_string(Path::new(SUITE_DIRECTORY).join("differences.txt")).unwrap();
    let cases: Vec<_> = gpu_results
        .lines()
        .filter(|case| filter(case) && !known_differences.contains(case))
        .step_by(step)
        .collect();
    let actual = CaseRunner::new().run_cases("emulate", &cases).stdout;
    assert_eq!(actual.lines().count(), cases.len());
    actual.lines().zip(cases).for_each(|(actual, expected)| assert_eq!(actual, expected));
}

#[test]
fn cublas_matches_a_gpu() {
    assert_matches_gpu("cublas", 3, |_| true);
}

#[test]
fn curand_matches_a_gpu() {
    // Large MT19937 cases are skipped, because seeding all its streams takes a second.
    assert_matches_gpu("curand", 5, |case| !case.contains(">g 142") || !case.contains("00"));
}

#[test]
fn faults_and_unsupported_calls_are_explained() {
    let runner = CaseRunner::new();
    let transcripts = [
        "cublasSgemm_v2 h 0 0 64 65 1 f:1 A 64 B 1 f:0 C 64",
        "cuMemAlloc_v2 >p 64 ; cuMemFree_v2 p ; cublasSscal_v2 h 4 f:2 p 1",
        "cublasSgemmGroupedBatched h i:0 i:0 i:1 i:1 i:1 f:1 l:A i:1 l:B i:1 f:0 l:C i:1 1 i:1",
        "cuMemAlloc_v2 >p 64 ; cublasLtMatmulDescCreate >d 68 0 ; cublasLtMatmulDescSetAttribute d 7 i:4 4 ; \
         cublasLtMatmulDescSetAttribute d 8 &p 8 ; cublasLtMatrixLayoutCreate >l 0 2 2 2 ; cuMemFree_v2 p ; \
         cublasLtMatmul lt d f:1 A l B l f:0 C l C l 0 0 0 0",
        "cublasSaxpy_v2 h 4 f:1 A+2 1 C 1",
        "cublasSasum_v2 h 4 A 1 C",
        "cublasGemmEx h 0 0 1 1 1 f:1,0 A 4 1 B 4 1 f:0,0 C 4 1 68 -1",
        "curandCreateGenerator >g 100 ; curandGenerate g A 4097",
        "curandCreateGenerator >g 100 ; curandGenerate g A 0x4000000000000001",
        "curandCreateGenerator >g 100 ; curandSetGeneratorOrdering g 104 ; curandGenerate g A 1",
        "curandCreateGenerator >g 141 ; curandGenerate g A 1 ; curandSetGeneratorOrdering g 103 ; curandGenerate g A 1",
        "curandCreateGenerator >g 100 ; cuStreamCreate >s 1 ; curandSetStream g s ; cuStreamBeginCapture_v2 s 2 ; \
         curandGenerate g A 1 ; cuStreamEndCapture s >graph",
    ]
    .map(|case| runner.0.format_transcript(&runner.run_cases("emulate", &[case])));
    assert_snapshot!(transcripts.join("\n"));
}

#[test]
fn cublas_lt_accepts_a_cublas_handle_and_ignores_its_workspace() {
    let cases = ["fill 0 0 0 ; cuMemAlloc_v2 >p 256 ; cublasSetWorkspace_v2 h p 256 ; cuMemFree_v2 p ; \
        cublasLtMatmulDescCreate >d 68 0 ; cublasLtMatrixLayoutCreate >l 0 2 2 2 ; \
        cublasLtMatmul h d f:1 A l B l f:0 D l D l 0 0 0 0"];
    let runner = CaseRunner::new();
    let (emulated, replayed) =
        (runner.run_cases("emulate -o trace", &cases), runner.run_cases("replay trace", &cases));
    let lt_handle_stdout =
        runner.run_cases("emulate", &[&cases[0].replace("Matmul h", "Matmul lt")]).expect_success();
    assert!(lt_handle_stdout.contains(" D:"), "{lt_handle_stdout}");
    assert_eq!(
        [emulated.expect_success(), replayed.expect_success()],
        [(); 2].map(|()| lt_handle_stdout.replace("Matmul lt", "Matmul h"))
    );
}

#[test]
fn an_emulated_run_replays() {
    let cases = ["fill 0 0 0 ; curandCreateGenerator >g 161 ; curandGenerateNormal g A 100 =f0 =f1 ; \
        cublasSgemm_v2 h 0 1 5 3 4 f:2 A 6 B 7 f:3 C 8 ; cublasSswap_v2 h 9 C 1 D 2 ; cublasIsamax_v2 h 9 D 2 ?4"];
    let runner = CaseRunner::new();
    let (emulated, replayed) =
        (runner.run_cases("emulate -o trace", &cases), runner.run_cases("replay trace", &cases));
    assert!(emulated.stdout.contains(" D:"), "{emulated:?}");
    assert_eq!(emulated.expect_success(), replayed.expect_success());
}
