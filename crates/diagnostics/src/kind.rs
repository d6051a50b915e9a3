//! The kinds of program bug that cutape detects. Their names appear in messages, in JSON and in `--allow`.

use std::fmt;

use serde::{Serialize, Serializer};

macro_rules! kinds {
    ($($kind:ident $name:literal),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum DiagnosticKind { $($kind),* }

        impl DiagnosticKind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$kind => $name),* }
            }
        }
    };
}

kinds! {
    Race "race", SharedRace "shared-race", HostRace "host-race", OutOfBounds "out-of-bounds",
    UseAfterFree "use-after-free", HostPointer "host-pointer", Misaligned "misaligned", Hang "hang", Fault "fault",
    Uninitialised "uninitialised", Leak "leak", DoubleFree "double-free", BadFree "bad-free",
    StaleHandle "stale-handle", MissingArgument "missing-argument",
}

impl fmt::Display for DiagnosticKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl Serialize for DiagnosticKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
