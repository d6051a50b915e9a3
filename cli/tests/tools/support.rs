//! Writes traces from a shorthand notation, and runs `cutape` on them.

use std::{fs, path::PathBuf, process::Command};

use tempfile::TempDir;

pub const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../traces/example");

/// A process with two threads and two streams. Its first call is line 2, and it has one nested call and one run of 41 queries.
pub const PIPELINE: &str = "
    1 cuDevicePrimaryCtxRetain context:'context#1' device:0
    1 cuCtxSetCurrent context:'context#1'
    1 cuStreamCreate stream:'stream#1' flags:1
    1 cuStreamCreate stream:'stream#2' flags:1
    1 cuEventCreate event:'event#1' flags:2
    1 cuMemAlloc_v2 ptr:'mem#1' size:16
    1 cuMemAlloc_v2 ptr:'mem#10' size:4096
    1 cuMemcpyHtoDAsync_v2 dst:'mem#1' src:'host' size:16 stream:'stream#1' | reads:[{'hex':'0000803f000000c00000c07fffffffff'}]
    1 cuMemcpyHtoD_v2 dst:'mem#10' src:'host' size:16 | reads:[{'hex':'00000000000000000700000000000000','pointers':[[0,'mem#1+8']]}]
    1 cuEventRecord event:'event#1' stream:'stream#1'
    2 cuCtxSetCurrent context:'context#1'
    2 cuStreamWaitEvent stream:'stream#2' event:'event#1' flags:0
    2 cuLaunchKernel function:'function#1' grid_x:2 grid_y:1 grid_z:1 block_x:32 block_y:4 block_z:1 shared:0 stream:'stream#2' params:['mem#1','0x40490fdb'] extra:null | kernel:'scale'
    2 curandCreateGenerator generator:'generator#1' generator_type:100
    2 curandSetStream generator:'generator#1' stream:'stream#2'
    2 cuCtxGetCurrent context:'context#1' | nested:true
    2 curandGenerate generator:'generator#1' output:'mem#10' count:4
    2 cuStreamQuery stream:'stream#2' | status:600 count:41
    2 cuStreamSynchronize stream:'stream#2'
    1 cuMemcpyDtoH_v2 dst:'host' src:'mem#10' size:4096 | writes:[{'len':4096,'hash':'000102030405060708090a0b0c0d0e0f'}]
    1 cuMemFree_v2 ptr:'mem#1'
    1 cuMemFree_v2 ptr:'mem#1' | status:1
";

/// Converts `THREAD FUNCTION argument:value ... | key:value ...` to a trace line. `'` stands for `"`.
fn expand_shorthand(line: &str) -> String {
    let parse_members = |text: &str| -> Vec<_> {
        text.split_whitespace().map(|member| format!("'{}", member.replacen(':', "':", 1))).collect()
    };
    let (call, others) = line.split_once('|').unwrap_or((line, ""));
    let [thread, function, args] = [0, 1, 2].map(|index| call.trim().splitn(3, ' ').nth(index).unwrap_or(""));
    let mut others = parse_members(others);
    others.extend((!line.contains("status:")).then(|| "'status':0".into()));
    let (args, others) = (parse_members(args).join(","), others.join(","));
    format!("{{'call':'{function}','thread':{thread},'args':{{{args}}},{others}}}\n").replace('\'', "\"")
}

pub struct Fixture(TempDir);

pub struct CommandOutput {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Fixture {
    /// Creates a temporary directory that contains a single-process trace named `a`.
    pub fn with_trace(calls: &str) -> Self {
        let fixture = Self(TempDir::new().unwrap());
        fixture.write_trace("a", &[calls]);
        fixture
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write_trace(&self, name: &str, processes: &[&str]) {
        _ = fs::remove_dir_all(self.get_path(name));
        fs::create_dir(self.get_path(name)).unwrap();
        for (number, calls) in (1..).zip(processes) {
            let lines: String =
                calls.lines().filter(|line| !line.trim().is_empty()).map(expand_shorthand).collect();
            let text = format!("{{\"cutape\":1,\"results\":\"gpu\"}}\n{lines}{{\"end\":true}}\n");
            fs::write(self.get_path(name).join(format!("process-{number}.jsonl")), text).unwrap();
        }
    }

    pub fn build_command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cutape"));
        command.args(args.split(' ')).current_dir(&self.0).env_clear();
        command
    }

    pub fn run(&self, args: &str) -> CommandOutput {
        let output = self.build_command(args).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        CommandOutput { status: output.status.code().unwrap(), stdout, stderr }
    }

    #[track_caller]
    pub fn run_ok(&self, args: &str) -> String {
        let output = self.run(args);
        assert_eq!((output.status, &*output.stderr), (0, ""), "{args}: {}", output.stdout);
        output.stdout
    }

    /// Returns the numbers of the calls that `cutape show ARGS` prints. A nested call or an observation has 0.
    #[track_caller]
    pub fn list_shown_calls(&self, args: &str) -> Vec<u64> {
        let stdout = self.run_ok(&format!("show {args}"));
        let call_lines = stdout.lines().filter(|line| line.get(5..7) == Some(" t") && !line.starts_with('#'));
        call_lines.map(|line| line[..5].trim().parse().unwrap_or(0)).collect()
    }

    pub fn run_json(&self, args: &str) -> serde_json::Value {
        serde_json::from_str(&self.run_ok(args)).unwrap()
    }

    pub fn get_transcript(&self, args: &str) -> String {
        let CommandOutput { status, stdout, stderr } = self.run(args);
        format!("$ cutape {args}\n{stdout}{stderr}status {status}\n")
    }
}
