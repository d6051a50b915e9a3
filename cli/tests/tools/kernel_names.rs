use crate::{
    export::parse_embedded_json,
    support::{Fixture, PIPELINE},
};

const SYMBOL: &str = "_ZN3ops5scaleIfLi4EEEvPT_i";
const NAME: &str = "ops::scale<float, 4>";

#[test]
fn every_tool_demangles_kernel_names() {
    let fixture = Fixture::with_trace(&PIPELINE.replace("scale", SYMBOL));
    fixture.write_trace("b", &[&PIPELINE.replace("scale", "_ZN7kernels3add17h0123456789abcdefE")]);
    for args in ["show a", "stats a", "diff a b", "export a --no-check --format perfetto"] {
        let stdout = fixture.run(args).stdout;
        assert!(stdout.contains(NAME) && !stdout.contains(SYMBOL), "{stdout}");
    }
    assert!(fixture.run_ok("show b").contains("cuLaunchKernel kernels::add("));
    let kernel = &parse_embedded_json(&fixture.run_ok("export a --no-check --format html"))["processes"][0]["kernels"]
        [0];
    assert_eq!([&kernel["name"], &kernel["symbol"]], [NAME, SYMBOL]);
}

#[test]
fn a_filter_takes_either_form() {
    let fixture = Fixture::with_trace(&PIPELINE.replace("scale", SYMBOL));
    for pattern in [SYMBOL, "5scaleIf", "ops::scale", "other,scale<float,4>"] {
        assert_eq!(fixture.list_shown_calls(&format!("a -k {pattern}")), [13], "{pattern}");
    }
    assert_eq!(fixture.run("show a -k scale<double,4>").stderr, "cutape: no call matches\n");
}

#[test]
fn overloads_are_listed_with_their_parameters() {
    let launch = PIPELINE.lines().find(|line| line.contains("cuLaunchKernel")).unwrap();
    let fixture =
        Fixture::with_trace(&["_Z1fPi", "_Z1fPf"].map(|symbol| launch.replace("scale", symbol)).join("\n"));
    let stdout = fixture.run_ok("stats a");
    assert!(stdout.contains("f(int*)") && stdout.contains("f(float*)"), "{stdout}");
}

#[test]
fn a_symbol_that_takes_exponential_time_stays_mangled() {
    let symbol = format!("_Z1f{}", "StI".repeat(20));
    assert!(Fixture::with_trace(&PIPELINE.replace("scale", &symbol)).run_ok("show a").contains(&symbol));
}
