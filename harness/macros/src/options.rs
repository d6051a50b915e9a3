//! The options in the parentheses of an attribute.

use proc_macro2::TokenStream as Tokens;
use quote::{quote, quote_spanned};
use syn::{
    Attribute, Error, Meta, MetaNameValue, Token,
    parse::{Parse, ParseStream},
    parse_quote,
    punctuated::Punctuated,
    spanned::Spanned,
};

use crate::EntryPoint;

const FLAGS: [&str; 3] = ["replay", "allow_leaks", "deny_warnings"];
const SETTINGS: [&str; 2] = ["profile", "allow"];
const MACHINE_SETTINGS: [&str; 6] = ["device", "driver_version", "gpus", "memory", "without", "budget"];

pub struct Options {
    /// Whether the options start with `@`, which marks an attribute that has moved itself after the others.
    pub is_deferred: bool,
    list: Punctuated<Meta, Token![,]>,
}

impl Parse for Options {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let is_deferred = input.parse::<Option<Token![@]>>()?.is_some();
        Ok(Self { is_deferred, list: Punctuated::parse_terminated(input)? })
    }
}

impl Options {
    pub fn create_deferred_attribute(&self, entry_point: EntryPoint) -> Attribute {
        let list = &self.list;
        match entry_point {
            EntryPoint::Test => parse_quote!(#[::cutape::test(@ #list)]),
            EntryPoint::Main => parse_quote!(#[::cutape::main(@ #list)]),
        }
    }

    /// Returns a method call of `cutape::__private::Test` for each option.
    pub fn expand_builder_calls(&self, entry_point: EntryPoint) -> syn::Result<Tokens> {
        self.list.iter().map(|option| expand_option(option, entry_point)).collect()
    }
}

fn expand_option(option: &Meta, entry_point: EntryPoint) -> syn::Result<Tokens> {
    let name = option.path().require_ident()?;
    match option {
        _ if name == "replay" && entry_point == EntryPoint::Main => Err(Error::new(
            option.span(),
            "`replay` needs #[cutape::test], because a doctest has no stable name for its trace",
        )),
        Meta::Path(_) if FLAGS.iter().any(|flag| name == flag) => Ok(quote!(.#name())),
        Meta::NameValue(MetaNameValue { value, .. }) if SETTINGS.iter().any(|setting| name == setting) => {
            Ok(quote!(.#name(#value)))
        }
        Meta::NameValue(MetaNameValue { value, .. })
            if MACHINE_SETTINGS.iter().any(|setting| name == setting) =>
        {
            Ok(quote_spanned!(value.span()=> .machine(|machine| machine.#name(#value))))
        }
        _ => {
            let (flags, settings) =
                (FLAGS.join(", "), [&MACHINE_SETTINGS[..], &SETTINGS].concat().join(" = .., "));
            Err(Error::new(
                option.span(),
                format!("unknown option `{name}`; the options are: {flags}, {settings} = .."),
            ))
        }
    }
}
