//! The derive macros behind hexrank's encodings. They are for hexrank's own crates, and may change
//! in any release. `hexrank_protocol::codec` describes the bytes and the `#[codec(..)]` attributes.

mod codec;
mod shape;
mod version1;

use proc_macro::TokenStream;

use crate::shape::Shape;

/// Implements `Codec`, the encoding of protocol 2 and storage format 2.
#[proc_macro_derive(Codec, attributes(codec))]
pub fn derive_codec(input: TokenStream) -> TokenStream {
    expand(input, codec::implement)
}

/// Implements Borsh's traits as protocol 1 has them, which is without anything added since.
#[proc_macro_derive(Version1, attributes(codec))]
pub fn derive_version1(input: TokenStream) -> TokenStream {
    expand(input, version1::implement)
}

fn expand(input: TokenStream, implement: fn(&Shape) -> proc_macro2::TokenStream) -> TokenStream {
    let shape = syn::parse(input).and_then(Shape::new);
    shape.map_or_else(syn::Error::into_compile_error, |shape| implement(&shape)).into()
}
