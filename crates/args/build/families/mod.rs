//! Families: views that accept several declarations.
//!
//! An entry reads `Name = member | member;`. A member is one of:
//! - the first name of a declaration, such as `cuStreamCreate`;
//! - a variant of `Semantics`, such as `Copy`, for all declarations with those semantics;
//! - `All`, for all declarations.
//!
//! A member may be followed by a path to a struct parameter, as in `cuLaunchKernelEx.config` or `Copy.copy.src`.
//! The family is then a struct view, and each view that it covers converts to it with `From`. A call view
//! converts with `AsRef`. `Name = members { x, y };` exposes only the parameters `x` and `y`, and accepts only the
//! members that declare at least one of them.

macro_rules! families {
    ($(
        $(#[doc = $doc:literal])*
        $name:ident = $($member:ident $(. $field:ident)*)|+ $({ $($param:ident),+ })?;
    )*) => {
        pub const FAMILIES: &[super::FamilyDecl] = &[$(super::FamilyDecl {
            name: stringify!($name),
            doc_lines: &[$($doc),*],
            members: &[$(super::Member { name: stringify!($member), path: &[$(stringify!($field)),*] }),+],
            params: &[$($(stringify!($param)),+)?],
        }),*];
    };
}

mod checking;
mod common;
mod driver;
mod inspection;
mod libraries;
mod recording;
mod shim;
mod tracking;

use cutape_api::Function;

use crate::{accessors::Receiver, layout::Layout};

pub struct FamilyDecl {
    pub name: &'static str,
    pub doc_lines: &'static [&'static str],
    members: &'static [Member],
    /// The parameters to expose. Empty means all.
    pub params: &'static [&'static str],
}

#[derive(Debug)]
struct Member {
    name: &'static str,
    path: &'static [&'static str],
}

pub fn list_families() -> impl Iterator<Item = &'static FamilyDecl> {
    [
        checking::FAMILIES,
        common::FAMILIES,
        driver::FAMILIES,
        inspection::FAMILIES,
        libraries::FAMILIES,
        recording::FAMILIES,
        shim::FAMILIES,
        tracking::FAMILIES,
    ]
    .into_iter()
    .flatten()
}

impl FamilyDecl {
    pub fn get_receiver(&self) -> Receiver {
        if self.members.iter().all(|member| member.path.is_empty()) {
            Receiver::Call
        } else {
            Receiver::Struct
        }
    }

    pub fn exposes(&self, param: &str) -> bool {
        self.params.is_empty() || self.params.contains(&param)
    }

    /// The layouts that the members select, each with its function. Panics if a member selects none.
    pub fn select_layouts(
        &self,
        declarations: &[(&'static Function, Layout)],
    ) -> Vec<(&'static Function, Layout)> {
        let is_relevant =
            |layout: &&Layout| self.params.is_empty() || layout.iter().any(|field| self.exposes(field.name));
        let mut selected = Vec::new();
        for member in self.members {
            let previous_count = selected.len();
            for (function, layout) in declarations.iter().filter(|(function, _)| member.matches(function)) {
                let layouts = member.resolve_path(layout).into_iter().filter(is_relevant);
                selected.extend(layouts.map(|layout| (*function, layout.clone())));
            }
            assert!(
                selected.len() > previous_count,
                "family {}: {member:?} matches no declaration",
                self.name
            );
        }
        selected
    }
}

impl Member {
    fn matches(&self, function: &Function) -> bool {
        let semantics = format!("{:?}", function.semantics);
        [Some("All"), Some(function.name), semantics.split('(').next()].contains(&Some(self.name))
    }

    fn resolve_path<'a>(&self, params: &'a Layout) -> Vec<&'a Layout> {
        self.path.iter().fold(vec![params], |layouts, name| {
            let fields = layouts.into_iter().flatten().filter(|field| field.name == *name);
            fields.flat_map(|field| &field.structs).collect()
        })
    }
}
