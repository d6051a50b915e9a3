//! Composition with other macros that define tests: those of async runtimes, rstest, test-case and proptest.

use quote::quote;
use syn::{Attribute, Block, ItemFn, Path, Stmt};

/// The last path segments of attributes that replace a function with one or more tests.
const GENERATOR_NAMES: [&str; 5] = ["test", "main", "rstest", "test_case", "test_matrix"];

fn has_last_segment(path: &Path, name: &str) -> bool {
    path.segments.last().is_some_and(|segment| segment.ident == name)
}

/// Whether `attribute` is `#[test]`, or a path to it such as `#[::core::prelude::v1::test]`.
pub fn is_builtin_test(attribute: &Attribute) -> bool {
    let path = attribute.path();
    let is_in_prelude = path.segments.iter().nth(1).is_some_and(|segment| segment.ident == "prelude");
    path.is_ident("test") || (is_in_prelude && has_last_segment(path, "test"))
}

/// Whether other attributes must expand first. Each copies the later attributes to the functions that it generates,
/// so the whole of each test, with its fixtures and its async runtime, then runs in the test's process.
pub fn must_expand_last(function: &ItemFn) -> bool {
    let is_generator = |attribute: &Attribute| {
        !is_builtin_test(attribute)
            && GENERATOR_NAMES.iter().any(|name| has_last_segment(attribute.path(), name))
    };
    function.sig.asyncness.is_some()
        || !function.sig.inputs.is_empty()
        || function.attrs.iter().any(is_generator)
}

/// Whether `#[test]` has already expanded on the function, so that another would register it twice.
///
/// `#[test]` leaves no trace on its function. test-case puts it first, and also allows a lint that identifies it. The
/// span of the lint's name tells that attribute from one that the user wrote.
pub fn is_registered_as_test(attributes: &[Attribute]) -> bool {
    const LINT_NAME: &str = "bool_assert_comparison";
    let is_test_case_lint = |attribute: &Attribute| {
        let lint = attribute.path().is_ident("allow").then(|| attribute.parse_args::<Path>().ok()).flatten();
        let name = lint.as_ref().and_then(|lint| lint.segments.last()).map(|segment| &segment.ident);
        name.is_some_and(|name| {
            name == LINT_NAME && name.span().source_text().is_some_and(|text| text != LINT_NAME)
        })
    };
    attributes.iter().any(is_test_case_lint) && !attributes.iter().any(is_builtin_test)
}

/// If `proptest!` has generated `block`, makes each case of its property run in `cutape::case`. Such a block ends with
/// a call of a helper macro, whose last token tree is the user's code.
pub fn wrap_property_in_case(block: &mut Block) {
    if let Some(Stmt::Macro(statement)) = block.stmts.last_mut()
        && has_last_segment(&statement.mac.path, "proptest_helper")
        && let [prefix @ .., body] = &Vec::from_iter(statement.mac.tokens.clone())[..]
    {
        statement.mac.tokens = quote! {
            #(#prefix)* {
                ::cutape::case(|| {
                    let (): () = #body;
                    ::core::result::Result::Ok(())
                })?;
            }
        };
    }
}
