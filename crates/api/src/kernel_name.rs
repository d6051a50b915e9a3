//! Demangles kernel names, and matches patterns against the mangled and the demangled form.

use std::{
    fmt::{self, Display, Write},
    sync::{
        Arc, LazyLock, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use cpp_demangle::{DemangleOptions, Symbol};
use rustc_hash::FxHashMap;

use crate::EscapedText;

/// The maximum length in bytes of a symbol to demangle, and of the result. Back-references let the demangled form grow
/// exponentially with the length of the symbol.
const MAX_NAME_LEN: usize = 16 << 10;
/// The C++ parser backtracks, and takes exponential time for some invalid symbols of 50 bytes.
const CPP_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_CACHE_ENTRY_COUNT: usize = 1024;

/// The name of a kernel. It displays as [`name`](Self::name), with control characters escaped.
///
/// A symbol that is not a valid C++ or Rust mangling, or that exceeds the length or time limit, is its own demangled form.
#[derive(Clone, Debug)]
pub struct KernelName<'a> {
    symbol: &'a str,
    demangled: Option<Arc<Demangled>>,
}

#[derive(Debug)]
struct Demangled {
    name: String,
    signature: String,
}

impl<'a> KernelName<'a> {
    /// Demangles `symbol`. Results are cached, as a trace launches few kernels many times.
    pub fn new(symbol: &'a str) -> Self {
        type Cache = FxHashMap<Box<str>, Option<Arc<Demangled>>>;
        static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);

        if !(symbol.starts_with("_Z") || symbol.starts_with("_R")) || symbol.len() > MAX_NAME_LEN {
            return Self { symbol, demangled: None };
        }
        let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
        let demangled = cache.get(symbol).cloned().unwrap_or_else(|| {
            let demangled = demangle_rust(symbol).or_else(|| demangle_cpp_with_timeout(symbol)).map(Arc::new);
            if cache.len() == MAX_CACHE_ENTRY_COUNT {
                cache.clear();
            }
            cache.insert(symbol.into(), demangled.clone());
            demangled
        });
        Self { symbol, demangled }
    }

    /// The name in the module, such as `_ZN3ops5scaleIfEEvPT_`.
    pub fn symbol(&self) -> &'a str {
        self.symbol
    }

    /// The demangled name, such as `ops::scale<float>`. Overloads share it. The text is not escaped.
    pub fn name(&self) -> &str {
        self.demangled.as_ref().map_or(self.symbol, |demangled| &demangled.name)
    }

    /// The demangled name with C++'s parameter types or Rust's hash, such as `ops::scale<float>(float*)`.
    pub fn signature(&self) -> &str {
        self.demangled.as_ref().map_or(self.symbol, |demangled| &demangled.signature)
    }

    /// Whether `pattern` is a substring of the symbol or of the signature. Spaces are ignored.
    pub fn contains(&self, pattern: &str) -> bool {
        self.symbol.contains(pattern)
            || (self.demangled.is_some()
                && [self.name(), self.signature()]
                    .into_iter()
                    .any(|form| remove_spaces(form).contains(&remove_spaces(pattern))))
    }

    /// Whether `pattern` names this kernel. It may be the symbol, the signature or the name, and may omit the template
    /// arguments and leading namespaces: `scale` matches `ops::scale<float>`, and `sca` does not. Spaces are ignored.
    pub fn matches(&self, pattern: &str) -> bool {
        if pattern == self.symbol || self.demangled.is_none() {
            return pattern == self.symbol;
        }
        let pattern = remove_spaces(pattern);
        let template_name = remove_template_arguments(self.name());
        [self.name(), self.signature(), &template_name].into_iter().any(|form| {
            remove_spaces(form).strip_suffix(&pattern).is_some_and(|namespace| {
                let is_outside_brackets =
                    namespace.matches(['<', '(']).count() == namespace.matches(['>', ')']).count();
                namespace.is_empty() || (namespace.ends_with("::") && is_outside_brackets)
            })
        })
    }
}

impl Display for KernelName<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        EscapedText(self.name()).fmt(formatter)
    }
}

fn remove_spaces(text: &str) -> String {
    text.replace(' ', "")
}

fn remove_template_arguments(name: &str) -> String {
    let mut depth = 0_usize;
    let is_outside_brackets = |character: &char| {
        let was_outside = depth == 0;
        match character {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            _ => {}
        }
        was_outside && depth == 0
    };
    name.chars().filter(is_outside_brackets).collect::<String>().trim_end_matches("::").to_owned()
}

/// A string that rejects writes beyond `MAX_NAME_LEN` bytes.
struct BoundedString(String);

impl Write for BoundedString {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        (self.0.len() + text.len() <= MAX_NAME_LEN).then(|| self.0.push_str(text)).ok_or(fmt::Error)
    }
}

fn format_bounded(write: impl FnOnce(&mut BoundedString) -> fmt::Result) -> Option<String> {
    let mut text = BoundedString(String::new());
    write(&mut text).ok().filter(|()| !text.0.is_empty()).map(|()| text.0)
}

fn demangle_rust(symbol: &str) -> Option<Demangled> {
    let parsed = rustc_demangle::try_demangle(symbol).ok()?;
    Some(Demangled {
        name: format_bounded(|text| write!(text, "{parsed:#}"))?,
        signature: format_bounded(|text| write!(text, "{parsed}"))?,
    })
}

/// Demangles on another thread, as the parser cannot be interrupted. After a timeout that thread keeps running, so
/// no other is started, and later C++ symbols stay mangled.
fn demangle_cpp_with_timeout(symbol: &str) -> Option<Demangled> {
    static HAS_TIMED_OUT: AtomicBool = AtomicBool::new(false);
    if HAS_TIMED_OUT.load(Ordering::Relaxed) {
        return None;
    }
    let ((sender, receiver), symbol) = (mpsc::channel(), symbol.to_owned());
    let builder = thread::Builder::new().name("cutape-demangle".into());
    let worker = builder.spawn(move || _ = sender.send(demangle_cpp(&symbol))).ok()?;
    let result = receiver.recv_timeout(CPP_TIMEOUT);
    match result {
        Err(RecvTimeoutError::Timeout) => HAS_TIMED_OUT.store(true, Ordering::Relaxed),
        _ => _ = worker.join(),
    }
    result.ok().flatten()
}

fn demangle_cpp(symbol: &str) -> Option<Demangled> {
    let parsed = Symbol::new(symbol.as_bytes()).ok()?;
    let format = |options| format_bounded(|text| parsed.structured_demangle(text, &options));
    let options = DemangleOptions::new().no_return_type();
    Some(Demangled { name: format(options.no_params())?, signature: format(options)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CPP_SYMBOL: &str = "_ZN3ops5scaleIfLi4EEEvPT_i";

    #[test]
    fn cpp_and_rust_symbols_are_demangled() {
        for (symbol, expected) in [
            (CPP_SYMBOL, "ops::scale<float, 4>"),
            ("_Z3addPfS_", "add"),
            ("_ZN7kernels3add17h0123456789abcdefE", "kernels::add"),
            ("_RNvCs1234_7kernels3add", "kernels::add"),
            ("add", "add"),
            ("_Z9add", "_Z9add"),
            ("_Z3a\u{1b}bv", "_Z3a\\u{1b}bv"),
        ] {
            assert_eq!(KernelName::new(symbol).to_string(), expected);
        }
        assert_eq!(KernelName::new(CPP_SYMBOL).signature(), "ops::scale<float, 4>(float*, int)");
    }

    #[test]
    fn patterns_match_either_form() {
        let name = KernelName::new(CPP_SYMBOL);
        for pattern in [CPP_SYMBOL, "scale", "ops::scale", "scale<float,4>", "scale<float, 4>(float*, int)"] {
            assert!(name.matches(pattern) && name.contains(pattern), "{pattern}");
        }
        for pattern in ["cale", "ops", "5scaleIf", "float", ""] {
            assert!(!name.matches(pattern) && name.contains(pattern), "{pattern}");
        }
        assert!(!name.matches("scale<double, 4>") && !name.contains("scale<double"));
    }

    #[test]
    fn deep_or_exponential_symbols_stay_mangled() {
        let deep = format!("_Z1f{}i", "P".repeat(10_000));
        // Each parameter is a pair of two copies of the previous one.
        let digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars();
        let pairs: String = digits.map(|digit| format!("S_IS{digit}_S{digit}_E")).collect();
        let exponential = format!("_Z1f1pIiiE{pairs}");
        let deep_rust = format!("_R{}C1a", "I".repeat(10_000));
        for symbol in [deep, exponential, deep_rust] {
            assert_eq!(KernelName::new(&symbol).signature(), symbol);
        }
    }
}
