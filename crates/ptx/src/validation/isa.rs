//! The PTX versions and targets, and the minimum of each that a feature requires.

use crate::error::{ImageError, Result};
use crate::missing_ptx::{Target, TargetScope};
use crate::syntax::{Module, Opcode};

pub(super) type Version = (u32, u32);

/// The last minor version of each major version, from PTX 1.
const LAST_MINOR_VERSIONS: [u32; 8] = [5, 3, 2, 3, 1, 5, 8, 8];

/// Each target with the first version in which ptxas accepts it.
const TARGET_VERSIONS: &str = "10@1.0 11@1.0 12@1.2 13@1.2 20@2.0 21@2.0 30@3.0 32@4.0 35@3.1 37@4.1 50@4.0 52@4.1 \
    53@4.2 60@5.0 61@5.0 62@5.0 70@5.1 72@6.1 75@6.3 80@7.0 82@6.2 86@7.1 87@7.4 88@7.3 89@7.8 90@7.8 90a@8.0 100@8.6 \
    100a@8.6 100f@8.8 101@8.6 101a@8.6 101f@8.8 103@8.8 103a@8.8 103f@8.8 110@9.0 110a@9.0 110f@9.0 120@8.7 120a@8.7 \
    120f@8.8 121@8.8 121a@8.8 121f@8.8";

/// The first architecture with family-specific targets.
const FIRST_FAMILY_ARCH: u32 = 100;

/// Whether PTX has this version, or may have it in a later release.
pub fn is_version_defined((major, minor): Version) -> bool {
    major > 0 && LAST_MINOR_VERSIONS.get(major as usize - 1).is_none_or(|last| minor <= *last)
}

/// The `.version` and `.target` of a module.
#[derive(Clone, Copy)]
pub(super) struct Isa {
    pub version: Version,
    pub target: Target,
}

impl Isa {
    pub fn from_module(module: &Module) -> Self {
        Self { version: module.version, target: Target { arch: module.target, scope: module.target_scope } }
    }

    /// Whether the version may have features that this crate does not know.
    pub fn is_newer_than_table(self) -> bool {
        self.version > Opcode::ISA_VERSION
    }

    /// Checks that the version has the target, and that a device with `capability` can run the target.
    pub fn validate_target(self, capability: u32, line: u32) -> Result<()> {
        let Target { arch, scope } = self.target;
        let name = format!("`.target sm_{}`", self.target);
        let first_version = TARGET_VERSIONS
            .split(' ')
            .filter_map(|entry| entry.split_once('@'))
            .find(|(target, _)| Target::parse(target) == Some(self.target));
        match first_version {
            Some((_, version)) => Requirement::parse(version).validate(self, line, || name.clone())?,
            None if self.is_newer_than_table() => {}
            None => return Err(ImageError::syntax(line, format!("{name} is not a PTX target"))),
        }
        let (is_compatible, devices) = match scope {
            TargetScope::Portable => (arch <= capability, " or later"),
            TargetScope::Family => {
                (arch <= capability && arch / 10 == capability / 10, " or later in its family")
            }
            TargetScope::Architecture => (arch == capability, " exactly"),
        };
        if is_compatible {
            return Ok(());
        }
        Err(ImageError::syntax(
            line,
            format!("{name} requires a device with sm_{arch}{devices}, but the device is sm_{capability}"),
        ))
    }
}

/// The minimum version and target of a feature.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Requirement {
    version: Version,
    arch: u32,
    /// Whether the target needs a suffix. Below [`FIRST_FAMILY_ARCH`], it must then be exactly `arch`.
    is_specific: bool,
}

impl Requirement {
    /// Parses a constant such as `7.8`, `7.8/90` or `8.0/90a`.
    pub fn parse(text: &str) -> Self {
        let parse = || {
            let (version, target) = text.split_once('/').unwrap_or((text, "0"));
            let ((major, minor), target) = (version.split_once('.')?, Target::parse(target)?);
            let version = (major.parse().ok()?, minor.parse().ok()?);
            Some(Self { version, arch: target.arch, is_specific: target.scope != TargetScope::Portable })
        };
        parse().unwrap_or_else(|| panic!("the built-in requirement {text:?} is malformed"))
    }

    /// Returns the requirement of a feature that needs both `self` and `other`.
    pub fn combine(self, other: Self) -> Self {
        Self {
            version: self.version.max(other.version),
            arch: self.arch.max(other.arch),
            is_specific: self.is_specific || other.is_specific,
        }
    }

    pub fn is_met_by(self, isa: Isa) -> bool {
        self.version <= isa.version && self.accepts_target(isa)
    }

    pub fn accepts_target(self, isa: Isa) -> bool {
        let Target { arch, scope } = isa.target;
        // A later version may add a specific feature to other targets.
        if !self.is_specific || isa.is_newer_than_table() && arch >= FIRST_FAMILY_ARCH {
            return arch >= self.arch;
        }
        scope != TargetScope::Portable
            && (arch == self.arch || self.arch >= FIRST_FAMILY_ARCH && arch > self.arch)
    }

    /// Fails unless `isa` has the feature on `line`, which `get_name` names.
    pub fn validate(self, isa: Isa, line: u32, get_name: impl FnOnce() -> String) -> Result<()> {
        if self.is_met_by(isa) {
            Ok(())
        } else {
            Err(ImageError::syntax(line, self.describe_unmet(isa, &get_name())))
        }
    }

    /// Returns the message for the feature `name`, which `isa` lacks.
    pub fn describe_unmet(self, isa: Isa, name: &str) -> String {
        let Self { version: (major, minor), arch, is_specific } = self;
        let (required, actual) = if self.accepts_target(isa) {
            (
                format!("`.version {major}.{minor}` or later"),
                format!(".version {}.{}", isa.version.0, isa.version.1),
            )
        } else {
            let required = match is_specific {
                false => format!("`.target sm_{arch}` or later"),
                true if arch < FIRST_FAMILY_ARCH => format!("`.target sm_{arch}a`"),
                true => format!("an `a` or `f` target from sm_{arch}"),
            };
            (required, format!(".target sm_{}", isa.target))
        };
        format!("{name} requires {required}, but the module has `{actual}`")
    }
}
