//! Asks an installed `ptxas` for the register count of one kernel, and caches the result on disk.

use std::{
    env,
    fs::{self, File},
    io::{self, Seek, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::{self, Command, Stdio},
    sync::LazyLock,
    time::SystemTime,
};

use cutape_api::{Hasher, Value, constants::JIT_OPTION};
use cutape_ptx::{KernelSource, TargetScope};

/// The highest optimization level of ptxas. The driver's levels go up to 4.
const MAX_OPTIMIZATION_LEVEL: u64 = 3;

static PTXAS_PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let toolkits =
        ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).chain(["/usr/local/cuda".into()]);
    let directories =
        env::split_paths(&search_path).chain(toolkits.map(|toolkit| Path::new(&toolkit).join("bin")));
    directories
        .filter(|directory| directory.is_absolute())
        .map(|directory| directory.join("ptxas"))
        .find(|path| path.is_file())
});

/// Returns the ptxas argument for a JIT option that affects register allocation.
pub fn convert_jit_option(option: &Value, value: &Value) -> Option<String> {
    let Value::Int(value) = *value else { return None };
    Some(match JIT_OPTION.find_short_name(option.int() as i32)? {
        "OPTIMIZATION_LEVEL" => format!("--opt-level={}", value.min(MAX_OPTIMIZATION_LEVEL)),
        _ if value == 0 => return None,
        "MAX_REGISTERS" => format!("--maxrregcount={value}"),
        "THREADS_PER_BLOCK" | "MAX_THREADS_PER_BLOCK" => format!("--maxntid={value}"),
        "MIN_CTA_PER_SM" => format!("--minnctapersm={value}"),
        "OVERRIDE_DIRECTIVE_VALUES" => "--override-directive-values".into(),
        "GENERATE_DEBUG_INFO" => "--device-debug".into(),
        _ => return None,
    })
}

/// Returns the registers per thread of the kernel `source`, or the reason why ptxas has not given that number.
pub fn count_registers(source: &KernelSource, capability: u32, options: &[String]) -> Result<u32, String> {
    let path = PTXAS_PATH.as_deref().ok_or("ptxas is not on PATH or under CUDA_HOME")?;
    let suffix = if source.module.target_scope == TargetScope::Portable { "" } else { "a" };
    let mut arguments =
        vec![format!("--gpu-name=sm_{capability}{suffix}"), format!("--entry={}", source.kernel.name)];
    arguments.extend_from_slice(options);
    let cache_path = get_cache_path(path, &arguments, source.kernel.fingerprint);
    if let Some(count) =
        cache_path.as_ref().and_then(|path| fs::read_to_string(path).ok()?.strip_suffix('\n')?.parse().ok())
    {
        return Ok(count);
    }
    let messages = run_ptxas(path, &arguments, &source.module.extract_kernel(source.function_index))
        .map_err(|error| format!("{} cannot be run: {error}", path.display()))?;
    let count = parse_register_count(&messages).ok_or_else(|| {
        let error = messages.lines().find(|line| line.contains("error") || line.contains("fatal"));
        format!("{} fails: {}", path.display(), error.unwrap_or("it prints no register count"))
    })?;
    // A reader ignores a partial file, which lacks the newline.
    if let Some(path) = cache_path {
        _ = path.parent().map(fs::create_dir_all);
        _ = fs::write(path, format!("{count}\n"));
    }
    Ok(count)
}

/// The key covers the kernel, the arguments and the version of ptxas, for which its size and time stand.
fn get_cache_path(ptxas_path: &Path, arguments: &[String], fingerprint: u128) -> Option<PathBuf> {
    let metadata = fs::metadata(ptxas_path).ok()?;
    let key = format!("{fingerprint} {arguments:?} {} {:?}", metadata.len(), metadata.modified().ok()?);
    let hash = Hasher::new("register count").write_bytes(key.as_bytes()).finish();
    let roots =
        [env::var_os("XDG_CACHE_HOME").map(PathBuf::from), env::home_dir().map(|home| home.join(".cache"))];
    Some(
        roots
            .into_iter()
            .flatten()
            .find(|root| root.is_absolute())?
            .join(format!("cutape/register-counts/{:032x}", hash.0)),
    )
}

/// Assembles `ptx`, and returns the messages of ptxas.
fn run_ptxas(path: &Path, arguments: &[String], ptx: &str) -> io::Result<String> {
    // The input is an unlinked file, because a write to a pipe could raise SIGPIPE in the program.
    let input_path = env::temp_dir().join(format!(
        "cutape-{}-{:?}.ptx",
        process::id(),
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    ));
    let mut input = File::options().read(true).write(true).create_new(true).mode(0o600).open(&input_path)?;
    fs::remove_file(input_path)?;
    input.write_all(ptx.as_bytes())?;
    input.rewind()?;
    let mut child = Command::new(path)
        .args(arguments)
        .args(["--verbose", "--output-file=/dev/null", "-"])
        .env_remove("LD_PRELOAD")
        .stdin(input)
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    let messages = child.stderr.take().map_or(Ok(String::new()), io::read_to_string);
    // This fails if the program ignores SIGCHLD, or has already reaped the child.
    _ = child.wait();
    messages
}

/// Parses a line such as `ptxas info : Used 24 registers`.
fn parse_register_count(messages: &str) -> Option<u32> {
    messages.split_once(": Used ")?.1.split_once(" registers")?.0.parse().ok()
}
