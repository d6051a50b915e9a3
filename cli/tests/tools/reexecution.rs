//! Tests of `show --check` and `show --buffer`.

use std::fs;

use insta::assert_snapshot;

use crate::{export::parse_embedded_json, support::Fixture};

/// Each kernel has the parameters `input`, `output` and `scalar`. Thread `i` loads `%x` from `input[i]`, runs the body,
/// and stores `%x` to `output[i]`. All accesses are untyped.
const KERNELS: [(&str, &str); 7] = [
    ("add", "add.f32 %x, %x, %scalar;"),
    ("multiply", "mul.f32 %x, %x, %scalar;"),
    ("_Z4rootPKfPff", "sqrt.rn.f32 %x, %x;"),
    ("minus_one", "mov.u32 %x, -1;"),
    ("fill", "mov.b32 %x, %scalar;"),
    ("narrow", "cvt.rn.f16x2.f32 %x, %x, %scalar;"),
    ("copy", ""),
];

const VALUES: [f32; 4] = [1.0, 4.0, -9.0, 16.0];

/// Calls 1 to 16 upload `VALUES` to mem#1, and allocate mem#2 and mem#3. Each of `steps` is one more call: either
/// `KERNEL INPUT OUTPUT SCALAR`, or a line in the notation of `Fixture`.
fn format_calls(steps: &[&str]) -> String {
    let format_kernel = |(name, body)| {
        format!(
            ".visible .entry {name}(.param .u64 input, .param .u64 output, .param .b32 scalar) {{
                .reg .b64 %in, %out; .reg .b32 %x, %i, %scalar;
                ld.param.u64 %in, [input]; ld.param.u64 %out, [output]; ld.param.b32 %scalar, [scalar];
                mov.u32 %i, %tid.x; mad.wide.u32 %in, %i, 4, %in; mad.wide.u32 %out, %i, 4, %out;
                ld.global.b32 %x, [%in]; {body} st.global.b32 [%out], %x; ret;
            }}"
        )
    };
    let ptx =
        format!(".version 8.0\n.target sm_80\n.address_size 64\n{}\0", KERNELS.map(format_kernel).join("\n"));
    let to_hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let mut calls = format!(
        "1 cuInit flags:0\n1 cuDevicePrimaryCtxRetain context:'context#1' device:0\n1 cuCtxSetCurrent context:'context#1'
        1 cuModuleLoadData module:'module#1' image:{{'hex':'{}'}}\n",
        to_hex(ptx.as_bytes())
    );
    for (number, (name, _)) in (1..).zip(KERNELS) {
        calls +=
            &format!("1 cuModuleGetFunction function:'function#{number}' module:'module#1' name:'{name}'\n");
    }
    calls.extend(
        [1, 2, 3]
            .map(|number| format!("1 cuMemAlloc_v2 ptr:'mem#{number}' size:{}\n", [16, 16, 32][number - 1])),
    );
    let values = to_hex(VALUES.map(f32::to_le_bytes).as_flattened());
    calls += &format!(
        "1 cuMemcpyHtoD_v2 dst:'mem#1' src:'host' size:16 | reads:[{{'hex':'{values}'}}]\n1 cuCtxSynchronize\n"
    );
    for step in steps {
        calls += &match step.split(' ').collect::<Vec<_>>()[..] {
            [name, input, output, scalar] if name != "1" => {
                let index = KERNELS.iter().position(|(symbol, _)| symbol.contains(name)).unwrap();
                format!(
                    "1 cuLaunchKernel function:'function#{}' grid_x:1 grid_y:1 grid_z:1 block_x:4 block_y:1 block_z:1 shared:0 \
                    stream:null params:['mem#{input}','mem#{output}','0x{:08x}'] extra:null | kernel:'{}'\n",
                    index + 1,
                    scalar.parse::<f32>().unwrap().to_bits(),
                    KERNELS[index].0
                )
            }
            _ => format!("{step}\n"),
        };
    }
    calls + "1 cuDevicePrimaryCtxRelease_v2 device:0"
}

const FIVE_KERNELS: &[&str] = &["add 1 2 0", "minus_one 1 3 0", "root 2 2 0", "multiply 2 1 2", "add 1 2 1"];
const UNSTORED_UPLOAD: &str = "1 cuMemcpyHtoD_v2 dst:'mem#1' src:'host' size:16 | reads:[{'len':16,'hash':'000102030405060708090a0b0c0d0e0f'}]";

/// Returns a transcript of `cutape show a OPTIONS` for each case.
fn format_transcripts(cases: &[(&str, &[&str], &str)]) -> String {
    let fixture = Fixture::with_trace("");
    let transcripts = cases.iter().map(|(title, steps, options)| {
        fixture.write_trace("a", &[&format_calls(steps)]);
        let transcript = fixture.get_transcript(&format!("show a {options}"));
        let transcript = transcript.replace("grid=1x1x1, block=4x1x1, shared=0, stream=null, ", "");
        format!("== {title}\n{}", transcript.replace("# process-1.jsonl: recorded with no device\n", ""))
    });
    Vec::from_iter(transcripts).join("\n")
}

#[test]
fn the_first_nan_is_found() {
    let options = "--check --allow leak --failed";
    let upload_nan = "1 cuMemcpyHtoD_v2 dst:'mem#1+4' src:'host' size:4 | reads:[{'hex':'0000c07f'}]";
    assert_snapshot!(format_transcripts(&[
        ("the third of five kernels, in place", FIVE_KERNELS, "--check --allow leak -c 17-21"),
        ("integers, and a copy of them", &["minus_one 1 2 0", "copy 2 3 0"], options),
        ("an upload", &[upload_nan, "add 1 2 1"], options),
        ("an infinity, and then a NaN from it", &["multiply 1 2 3e37", "multiply 2 3 0"], options),
        ("an argument", &["add 1 2 -inf"], options),
        ("half precision", &["narrow 1 2 70000"], options),
        ("two types in one allocation", &["minus_one 1 3 0", "root 1 3+16 0"], options),
        (
            "an untyped store that is later read as a float",
            &["fill 1 2 NaN", "copy 1 3 0", "add 2 3 1"],
            options
        ),
        ("an untyped store", &["fill 1 2 NaN"], options),
        ("a stated type", &["fill 1 2 NaN"], "--type mem#2=f32 --allow leak --failed"),
        ("a stated integer type", &["root 1 2 0"], "--type mem#2=i32,mem#9=f16 --allow leak --failed"),
        ("an upload with no bytes", &[UNSTORED_UPLOAD, "root 1 2 0", "add 2 3 1"], options),
    ]));
}

#[test]
fn library_calls_are_searched() {
    let options = "--check --allow leak --failed";
    let (generator, blas) = (
        "1 curandCreateGenerator generator:'generator#1' generator_type:100",
        "1 cublasCreate_v2 handle:'blas#1'",
    );
    let log_normal =
        "1 curandGenerateLogNormal generator:'generator#1' output:'mem#2' count:4 mean:500.0 stddev:1.0";
    let bits = "1 curandGenerate generator:'generator#1' output:'mem#2' count:4";
    let scale = "1 cublasSscal_v2 handle:'blas#1' n:4 alpha:3e37 x:'mem#1' incx:1";
    let dot = "1 cublasSdot_v2 handle:'blas#1' n:4 x:'mem#2' incx:1 y:'mem#2' incy:1 result:'host'";
    assert_snapshot!(format_transcripts(&[
        ("cuRAND", &[generator, bits, log_normal], options),
        ("cuBLAS", &[blas, scale], options),
        ("a result on the host", &[blas, "multiply 1 2 1e30", dot], options),
    ]));
}

#[test]
fn buffers_are_printed_or_refused() {
    let injected = "1 cuMemsetD8_v2 dst:'mem#1' value:0 width:16 | status:'CUDA_ERROR_UNKNOWN'";
    let download = "1 cuMemcpyDtoH_v2 dst:'host' src:'mem#1' size:4 | writes:[{'hex':'00000000'}]";
    assert_snapshot!(format_transcripts(&[
        ("each call that uses it", FIVE_KERNELS, "--buffer mem#2 --as f32"),
        ("a part of it", FIVE_KERNELS, "--buffer mem#3+8 --as i32 --values 1-2 --calls 1,21-"),
        ("an upload with no bytes", &[UNSTORED_UPLOAD, "add 1 2 1"], "-b mem#2 --as f32 -c 18"),
        ("raw bytes that were never written", &[], "-b mem#2 --as raw -c 16"),
        ("a failed call has no effect", &[injected], "-b mem#1 --as f32 -c 17"),
        ("the emulator differs", &[download], "-b mem#1 --as f32 -c 17"),
        ("pinned memory", &["1 cuMemAllocHost_v2 ptr:'mem#4' size:4"], "-b mem#4 --as f32"),
    ]));
}

#[test]
fn findings_are_marked_at_their_calls() {
    let free = "1 cuMemFree_v2 ptr:'mem#2'";
    let fault = "1 cuCtxSynchronize | status:'CUDA_ERROR_ILLEGAL_ADDRESS'";
    let stdout = format_transcripts(&[("a fault", &["add 1 2+4 0", fault], "--check --failed")]);
    let find_mark =
        |call: &str| stdout.lines().skip_while(|line| !line.starts_with(call)).nth(1).unwrap().trim();
    assert_eq!(find_mark("   13 t1  cuMemAlloc_v2"), "^ error: out-of-bounds: see call 17");
    assert!(
        find_mark("   17 t1").starts_with("^ error: out-of-bounds: cuLaunchKernel (call 17)"),
        "{stdout}"
    );
    assert_eq!(stdout.matches("\n# error: ").count(), 1, "{stdout}");

    let steps: &[&str] = &[free, "1 cuMemFree_v2 ptr:'unknown' | status:1"];
    let stdout = format_transcripts(&[("the call is not selected", steps, "--check --allow leak -c 1")]);
    assert!(stdout.contains("cuInit(flags=0)\n# warning: bad-free: cuMemFree_v2 (call 18)"), "{stdout}");
}

#[test]
fn only_a_trace_of_the_emulator_is_re_executed_by_default() {
    let fixture = Fixture::with_trace(&format_calls(FIVE_KERNELS));
    let has_nan = |args| fixture.run_ok(args).contains("kernel root (call 19) is the first to write a NaN");
    assert!(!has_nan("show a") && has_nan("export a --format html"));
    let findings = &parse_embedded_json(&fixture.run_ok("export a --format html --allow leak"))["processes"]
        [0]["findings"];
    assert_eq!(findings[0]["lines"][0], 20);

    let file = fixture.get_path("a/process-1.jsonl");
    fs::write(&file, fs::read_to_string(&file).unwrap().replacen("gpu", "emulator", 1)).unwrap();
    let output = fixture.run("show a");
    // On an overloaded machine the re-execution may time out.
    assert!(
        output.stdout.contains("^ note: NaN: kernel root (call 19)")
            || output.stderr.contains("--check marks them")
    );
    assert!(!has_nan("show a --no-check"));
}
