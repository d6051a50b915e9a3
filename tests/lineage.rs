//! Property tests of lineage over random programs: a program with the same inputs replays, and a replay never
//! returns a stale result.

mod features;
mod mutations;
mod script;
mod steps;

use proptest::{prelude::*, test_runner::RngSeed};

use crate::support::Fixture;
use script::Script;
use steps::{BASIC_KINDS, Step, generate_step, list_final_steps, list_setup_steps};

/// Generates a job that initializes every buffer, runs random steps, and downloads every buffer.
fn generate_job() -> impl Strategy<Value = Vec<Step>> {
    prop::collection::vec(generate_step(BASIC_KINDS.to_vec()), 1..14)
        .prop_map(|random| [list_setup_steps(), random, list_final_steps()].concat())
}

/// Returns the client's arguments that allocate `slots` and run `steps` as job number `job`.
fn build_program(job: usize, slots: &[u64], steps: &[Step]) -> Vec<String> {
    let mut script = Script::new(job);
    slots.iter().for_each(|slot| script.push("alloc", &[*slot]));
    script.push("stream", &[]);
    steps.iter().for_each(|step| step.append_to(&mut script));
    script.commands
}

const SLOTS: [u64; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

fn get_job_lines(job: usize, output: &str) -> Vec<&str> {
    output.lines().filter(|line| line.starts_with(&format!("{job}:"))).collect()
}

fn build_config(default_case_count: u32) -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(default_case_count, |cases| cases.parse().unwrap());
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(build_config(24))]

    #[test]
    fn equivalent_programs_replay(
        jobs in [generate_job(), generate_job()],
        slots in Just(SLOTS.to_vec()).prop_shuffle(),
        schedule in prop::collection::vec(any::<bool>(), 80),
        perturbation in 1..16_u64,
    ) {
        let fixture = Fixture::new();
        let programs = [0, 1].map(|job| build_program(job, &SLOTS, &jobs[job]));
        let recorded = fixture.record_steps(&programs.concat()).expect_success();

        // The rewrite changes addresses, handles, PTX comments and padding. It also splits downloads in
        // two, and reorders frees.
        let rewrite_job = |job: usize| {
            let steps = build_program(job, &slots, &jobs[job]).into_iter();
            let steps = steps.flat_map(move |step| match step.split(' ').nth(1) {
                Some("load" | "download") => vec![format!("{step} {perturbation}")],
                Some("alloc") => vec![format!("{job} alloc_unused {}", perturbation * 100), step],
                Some("stream") => vec![step.clone(), step],
                _ => vec![step],
            });
            steps.chain(slots.iter().map(move |slot| format!("{job} free {slot}")))
        };
        let mut remaining = [rewrite_job(0), rewrite_job(1)];
        let mut interleaved: Vec<_> = schedule.iter().filter_map(|turn| remaining[usize::from(*turn)].next()).collect();
        interleaved.extend(remaining.into_iter().rev().flatten());
        let replayed = fixture.replay_steps(&interleaved).expect_success();
        for job in 0..2 {
            prop_assert_eq!(get_job_lines(job, &replayed), get_job_lines(job, &recorded));
        }

        let single_job = Vec::from_iter(rewrite_job(1));
        let single_job_stdout = fixture.run_with_cutape("replay -o again trace", &single_job).expect_success();
        prop_assert_eq!(get_job_lines(1, &single_job_stdout), get_job_lines(1, &recorded));
        prop_assert_eq!(fixture.run_with_cutape("replay again", &programs[1]).expect_success(), single_job_stdout);
    }

    #[test]
    fn emulation_matches_the_driver(mut steps in generate_job()) {
        steps.retain(|step| !["seed", "random", "matmul"].contains(&step.kind.name));
        let (fixture, program) = (Fixture::new(), build_program(0, &SLOTS, &steps));
        let emulated = fixture.run_with_cutape("emulate -o trace", &program).expect_success();
        prop_assert_eq!(&emulated, &fixture.run_native(&program).expect_success());
        prop_assert_eq!(emulated, fixture.replay_steps(&program).expect_success());
    }

    #[test]
    fn uninitialised_bytes_behave_like_a_memset_of_poison(mut steps in generate_job()) {
        // Steps 2 to 5 initialize the device buffers.
        steps.drain(2..6);
        let uninitialised = build_program(0, &SLOTS, &steps);
        let (allocations, rest) = uninitialised.split_at(SLOTS.len() + 1);
        let fills = Vec::from_iter((0..4).map(|slot| format!("0 fill {slot} {}", 0xcdcd_cdcd_u32)));
        let get_stdout = |program: &[String]| {
            Fixture::new().run_with_cutape("emulate --allow uninitialised", program).expect_success()
        };
        prop_assert_eq!(get_stdout(&uninitialised), get_stdout(&[allocations, &fills, rest].concat()));
    }
}
