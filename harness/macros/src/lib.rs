//! The attributes `#[cutape::test]` and `#[cutape::main]`. Use them through the `cutape` crate.
#![forbid(unsafe_code)]

mod composition;
mod options;

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::quote;
use syn::{
    Attribute, Error, Expr, ItemFn, Meta, MetaNameValue, ReturnType, parse_macro_input, spanned::Spanned,
};

use options::Options;

#[derive(Clone, Copy, PartialEq, Eq)]
enum EntryPoint {
    Test,
    Main,
}

#[proc_macro_attribute]
pub fn test(options: TokenStream, function: TokenStream) -> TokenStream {
    let expansion =
        expand_function(EntryPoint::Test, parse_macro_input!(options), parse_macro_input!(function));
    expansion.unwrap_or_else(Error::into_compile_error).into()
}

#[proc_macro_attribute]
pub fn main(options: TokenStream, function: TokenStream) -> TokenStream {
    let expansion =
        expand_function(EntryPoint::Main, parse_macro_input!(options), parse_macro_input!(function));
    expansion.unwrap_or_else(Error::into_compile_error).into()
}

fn expand_function(entry_point: EntryPoint, options: Options, mut function: ItemFn) -> syn::Result<Tokens> {
    let mut builder_calls = options.expand_builder_calls(entry_point)?;
    if !options.is_deferred && composition::must_expand_last(&function) {
        function.attrs.push(options.create_deferred_attribute(entry_point));
        return Ok(quote!(#function));
    }
    let ItemFn { mut attrs, vis, sig, mut block, .. } = function;
    if sig.asyncness.is_some() {
        return Err(Error::new(
            sig.span(),
            "an async function also needs a runtime's attribute, such as #[tokio::test]",
        ));
    } else if !sig.inputs.is_empty() {
        let message =
            "a function with parameters also needs an attribute that supplies them, such as #[rstest]";
        return Err(Error::new(sig.span(), message));
    }
    let is_registered = composition::is_registered_as_test(&attrs);
    // The body panics in the child process, so libtest must not expect a panic in the parent.
    if let Some(attribute) = attrs.iter().find(|attribute| attribute.path().is_ident("should_panic")) {
        builder_calls.extend(expand_should_panic(attribute)?);
        builder_calls.extend(is_registered.then(|| quote!(.libtest_expects_panic())));
    }
    attrs.retain(|attribute| {
        !attribute.path().is_ident("should_panic") && !composition::is_builtin_test(attribute)
    });
    let test_attribute =
        (entry_point == EntryPoint::Test && !is_registered).then(|| quote!(#[::core::prelude::v1::test]));
    builder_calls
        .extend((entry_point == EntryPoint::Main).then(|| quote!(.main(::core::file!(), ::core::line!()))));
    composition::wrap_property_in_case(&mut block);
    let name = &sig.ident;
    let output = match &sig.output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, output) => quote!(#output),
    };
    // The body is a closure, because insta names a snapshot after the enclosing function.
    Ok(quote! {
        #test_attribute
        #(#attrs)*
        #vis fn #name() {
            ::cutape::__private::Test::new(::core::module_path!(), ::core::stringify!(#name), ::core::env!("CARGO_MANIFEST_DIR"))
                #builder_calls
                .run(|| -> #output #block)
        }
    })
}

fn expand_should_panic(attribute: &Attribute) -> syn::Result<Tokens> {
    let expected: Expr = match &attribute.meta {
        Meta::Path(_) => syn::parse_quote!(""),
        Meta::NameValue(pair) => pair.value.clone(),
        Meta::List(list) => list.parse_args::<MetaNameValue>()?.value,
    };
    Ok(quote!(.should_panic(#expected)))
}
